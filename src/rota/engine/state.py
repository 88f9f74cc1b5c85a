"""Everything that the engine knows. The other modules are functions over it."""

from collections import Counter
from collections.abc import Mapping

from rota.engine.booked.site import EngineSite
from rota.engine.booked.slots import Slots
from rota.engine.calendar.calendar import Calendar
from rota.engine.evicting.hopes import Hopes
from rota.engine.hooks import Hooks
from rota.engine.protocols import JobOrder, PluginLoader
from rota.engine.queues.queue import Queue
from rota.engine.queues.responsive import Responsive
from rota.engine.queues.tree import Tree
from rota.engine.room.finder import RoomFinder
from rota.engine.room.index import NodeIndex
from rota.engine.room.node_order import ByFullness
from rota.engine.room.nodes import NodeState
from rota.engine.room.shapes import Shapes
from rota.engine.room.vectors import Amounts, Lanes, Vector
from rota.engine.work.holds import Hold
from rota.engine.work.jobs import Group, JobState
from rota.engine.work.run_times import RunTimes
from rota.model.config import Config
from rota.model.decisions import Decision
from rota.model.nodes import Drain
from rota.model.units import FOREVER, WEEK, Millis


class State:
    def __init__(
        self,
        *,
        now: Millis,
        default_grace: Millis,
        refused_jobs_wait: bool,
        default_calendar: bool,
        load_plugin: PluginLoader | None,
        driver_plugins: Mapping[str, object],
    ) -> None:
        self.now = now
        self.config = Config()
        self.default_grace = default_grace
        self.refused_jobs_wait = refused_jobs_wait
        self.decisions: list[Decision] = []
        self.hooks = Hooks(driver_plugins, load_plugin, self.decisions.append)
        self.job_orders: dict[str, JobOrder] = {}
        self.run_times = RunTimes()
        self.responsive = Responsive(self)

        self.lanes = Lanes()
        self.shapes = Shapes(self.lanes)
        self.index = NodeIndex(self.lanes, ByFullness(pack=True, weights={}))
        self.finder = RoomFinder(self.index)
        self.tree = Tree(self.lanes, default_calendar=default_calendar)
        self.sized_at = 0  # The index's version when the tree last took in the cluster's size.
        self.drains: list[Drain] = []
        self.drains_version = 0
        self.site = EngineSite(self)
        self.calendar = Calendar(self.site)
        self.slots = Slots(self)

        self.jobs: dict[str, JobState] = {}
        self.dependents: dict[str, list[JobState]] = {}
        # A job that could start something is in its leaf's line, or in one of these.
        self.waiting_queues: dict[Queue, None] = {}
        self.daemons: dict[JobState, None] = {}
        self.booked: dict[JobState, None] = {}
        self.backing_off: dict[JobState, None] = {}
        self.names_bookings = False  # Whether any job ever has.
        self.holds: list[Hold] = []
        self.firm_holds: dict[Hold, None] = {}
        self.promised: Vector = 0  # What the firm holds keep, in all.
        self.ranked_jobs = False  # Whether any job has ever had a priority.
        self.hopes = Hopes()

        self.serial = 0  # Counts jobs and runs.
        self.first_unsent = 1  # Runs from this serial on have not reached a driver, and can be taken back.
        self.withdrawn: Counter[tuple[str, str]] = Counter()  # Those that were, by job and task.
        self.shuffles = False
        self.shuffled_at: Millis = now
        self.shuffle_is_idle = False
        self.shuffle_put_off = 0  # For how many rounds it has been due.
        self.low_nodes: dict[int, set[NodeState]] = {}  # By strategy, until a shuffle is through (S2).
        self.changed_at: Millis = now

        # Of the round under way.
        self.wake: Millis = FOREVER  # When the passing of time may let something start or stop.
        self.lapse: Millis = FOREVER  # When a hold next lapses or may be made again, which may go on for ever.
        self.effort = 0
        self.decided_at = 0  # The effort at the latest start or eviction.
        self.pause_at = FOREVER  # The effort at which the round pauses.
        self.particular = False  # Plugins or the calendar have a say in which node a task takes.
        self.holds_displaced = False
        self.holds_made: Counter[tuple[JobState, int]] = Counter()  # By job, and by the serial at the time.
        self.look_again = False  # A job that has been passed over may now be able to start.
        self.fair_shares_known = False

    def grace(self, group: Group | None = None) -> Millis:
        if group is not None and group.spec.grace is not None:
            return group.spec.grace
        return self.default_grace if self.config.grace is None else self.config.grace

    def has_free(self, request: Amounts) -> bool:
        """Whether the cluster as a whole has that much unused, counting evicted tasks as gone."""
        return self.index.overdrawn or request.fit_in(self.tree.whole - self.tree.root.used + self.promised)

    def wake_at(self, time: Millis) -> None:
        if self.now < time < self.wake:
            self.wake = time

    def wake_for_slot(self, time: Millis) -> None:
        """A booking that repeats for ever has shown all that it can do once two weeks have passed with no change."""
        (self.wake_at if self.now - self.changed_at <= 2 * WEEK else self.lapse_at)(time)

    def lapse_at(self, time: Millis) -> None:
        if self.now < time < self.lapse:
            self.lapse = time

    @property
    def moment(self) -> tuple[int, int]:
        """Differs after any start, end or eviction."""
        return self.serial, self.index.openings.end

    @property
    def ranked_queues(self) -> bool:
        """Whether a job could outrank the holds of another leaf (H4)."""
        tree, config = self.tree, self.config
        if tree.has_guarantees or tree.has_offsets:
            return True
        return config.reclaim_to != "guarantee" or config.priority_scope != "queue"

    @property
    def ranks_across_leaves(self) -> bool:
        """Whether priority alone could do so (O2)."""
        return self.tree.has_offsets or (self.ranked_jobs and self.config.priority_scope != "queue")

    @property
    def contested(self) -> bool:
        """Whether one queue's usage can give another a right to room."""
        return self.tree.has_guarantees or self.config.reclaim_to == "fair_share"
