// One queue's calendar, with the form to book on it.

import { amountsOf, queueName, resourcesIn } from "../../lib/amounts.js";
import { h, patch, slots } from "../../lib/dom.js";
import { midnight } from "../../lib/time.js";
import { card, emptyState, iconButton, segments } from "../../lib/widgets.js";
import { get } from "../api.js";
import { noticeList, resourceChoice } from "../parts.js";
import { BookingForm } from "./form.js";
import { quota, upcoming } from "./panels.js";
import { Week } from "./week.js";

const NARROW = matchMedia("(max-width: 720px)");
const ENABLING_ADVICE =
  "A queue with a calendar lets people book its capacity for a time ahead. " +
  "Add one in rota.yaml, then run rota config apply.";
const ENABLING_CONFIG = "queues:\n  research:\n    guaranteed: 100%\n    bookings: {peak: 50%}";

export function calendarView({ identity, signal, refresh }) {
  const [allowance, list, notices] = slots();
  const choices = h(".row");
  const chosen = { queue: null, resource: null, daysAhead: 0 };
  const choose = (change) => {
    Object.assign(chosen, change);
    refresh();
  };
  let shown = null;

  const showWeek = () => shown && week.show({ ...shown, draft: form.draft });
  const form = new BookingForm({ changed: showWeek, booked: refresh });
  const week = new Week({
    pick: (span) => form.pick(span),
    picked() {
      form.focus();
      form.check();
    },
  });
  const dayCount = () => (NARROW.matches ? 3 : 7);
  NARROW.addEventListener("change", refresh, { signal });

  async function update({ now }) {
    const days = Array.from({ length: dayCount() }, (_, index) => midnight(now, chosen.daysAhead + index));
    const span = { start: new Date(days[0]).toISOString(), end: new Date(midnight(days.at(-1), 1)).toISOString() };
    const { bookings, calendars } = await get("api/v1/bookings", span, signal);
    const calendar = calendars.find(({ queue }) => queue === chosen.queue) ?? calendars[0];
    if (!calendar) return reveal(nothing);

    const { queue } = calendar;
    const [left, me] = await Promise.all([
      get(`web/allowance/${encodeURIComponent(queue)}`, {}, signal),
      get("api/v1/whoami", {}, signal),
    ]);
    const capacities = amountsOf(calendar.capacity);
    const resources = resourcesIn(capacities);
    const resource = resources.includes(chosen.resource) ? chosen.resource : (resources[0] ?? "cpu");
    const here = bookings.filter((booking) => booking.queue === queue);
    shown = { days, now, resource, capacity: capacities[resource] || 1, blocks: blocksOf(here, resource, identity) };
    form.use({ queue, resource, taken: new Set(bookings.map(({ name }) => name)) });
    showWeek();
    const names = calendars.map((one) => [one.queue, queueName(one.queue)]);
    const calendarChoice = segments("Calendar", names, queue, (queue) => choose({ queue }));
    patch(
      choices,
      calendarChoice,
      resourceChoice(resources, resource, (resource) => choose({ resource })),
    );
    patch(allowance, quota(left, resource));
    patch(list, upcoming(here, { now, identity, refresh }));
    patch(notices, noticeList(me.notices));
    reveal(content); // Only now, since the form is of no use until it knows its calendar.
  }

  function reveal(part) {
    for (const each of [content, nothing]) each.hidden = each !== part;
  }

  const turn = (direction) => () => choose({ daysAhead: chosen.daysAhead + direction * dayCount() });
  const toolbar = h(
    ".row",
    h(
      ".buttons",
      iconButton("back", "Earlier days", turn(-1)),
      h("button", { type: "button", onclick: () => choose({ daysAhead: 0 }) }, "Today"),
      iconButton("forward", "Later days", turn(1)),
    ),
    h("span.muted.grow", NARROW.matches ? "Tap a time to book it." : "Drag over the hours that you want."),
    choices,
  );
  const side = h("aside.stack", card("New booking", form.element), card("Your quota", allowance));
  const content = h(".calendar", { hidden: true }, card(null, toolbar, week.element), side, card("Coming up", list));
  const nothing = card(null, emptyState("No queue has a calendar", ENABLING_ADVICE, ENABLING_CONFIG));
  nothing.hidden = true;
  return { element: h(".stack", h("h1", "Calendar"), notices, content, nothing), update };
}

function blocksOf(bookings, resource, identity) {
  const blocks = bookings.flatMap(({ name, user, upcoming: spans }) =>
    spans.map(({ start, end, resources }) => ({
      start: Date.parse(start),
      end: Date.parse(end),
      amount: amountsOf(resources)[resource],
      label: name,
      user,
      mine: user === identity.user,
    })),
  );
  return blocks.filter((block) => block.amount);
}
