// The form for a new booking. It asks the scheduler as it is filled in, and shows a refusal with its alternatives.

import { amountsOf, describeResources, inUnits, resourceName } from "../../lib/amounts.js";
import { h, patch } from "../../lib/dom.js";
import { MINUTE, SECOND, dayAndTime, wallClock } from "../../lib/time.js";
import { send } from "../api.js";
import { debounced } from "../live.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const REPEATS = [
  ["", "Once"],
  ["day", "Every day"],
  ["weekday", "Every weekday"],
  ["week", "Every week"],
];
const UNNAMED = "new-booking";

const field = (label, control, classes = "") => h(`label${classes}`, h("span", label), control);

const toLocalText = (instant) => new Date(instant + wallClock.offset(instant)).toISOString().slice(0, 16);

export class BookingForm {
  #name = h("input", { required: true, maxlength: 253, autocomplete: "off" });
  #start = h("input", { type: "datetime-local", required: true });
  #end = h("input", { type: "datetime-local", required: true });
  #amount = h("input", { type: "number", required: true, min: 0.001, step: "any", value: 1 });
  #count = h("input", { type: "number", required: true, min: 1, max: 100000, value: 1 });
  #every = h(
    "select",
    REPEATS.map(([value, text]) => h("option", { value }, text)),
  );
  #amountLabel = h("span");
  #verdict = h(".verdict", { role: "status" });
  #asking = null; // The question whose answer is awaited.
  #calendar = null;
  #refused = false;

  /** `changed()` is called when `draft` is different, and `booked()` when there is a new booking. */
  constructor({ changed, booked }) {
    Object.assign(this, { changed, booked });
    const checkSoon = debounced(() => this.check(), 300);
    const oninput = () => {
      this.#show(null);
      checkSoon();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      this.#ask(false);
    };
    const fields = h(
      ".fields",
      field("Name", this.#name, ".wide"),
      field("From", this.#start, ".wide"),
      field("Until", this.#end, ".wide"),
      field(this.#amountLabel, this.#amount),
      field("Tasks", this.#count),
      field("Repeat", this.#every, ".wide"),
    );
    this.element = h("form.stack", { oninput, onsubmit }, fields, this.#verdict, h("button.primary", "Book"));
  }

  /** `taken` is the set of names that are booked already. */
  use({ queue, resource, taken }) {
    const switched = queue !== this.#calendar?.queue || resource !== this.#calendar.resource;
    this.#calendar = { queue, resource, taken };
    if (switched) this.check();
    patch(this.#amountLabel, `${resourceName(resource)}${resource === "memory" ? " (GiB)" : ""} per task`);
  }

  get draft() {
    const [start, end] = [Date.parse(this.#start.value), Date.parse(this.#end.value)];
    return end > start ? { start, end, refused: this.#refused } : null;
  }

  pick({ start, end }) {
    this.#start.value = toLocalText(start);
    this.#end.value = toLocalText(end);
    this.#show(null);
  }

  focus() {
    this.#name.focus();
  }

  /** Asks whether the draft would be accepted, and books nothing. */
  check() {
    const complete = this.draft && this.#amount.validity.valid && this.#count.validity.valid;
    if (complete && this.#asking?.dryRun !== false) this.#ask(true);
  }

  #request() {
    const { start, end } = this.draft;
    const { queue, resource } = this.#calendar;
    const resources = { [resource]: this.#amount.value + (resource === "memory" ? "Gi" : "") };
    return {
      name: this.#name.value.trim() || UNNAMED,
      queue,
      earliest: new Date(start).toISOString(),
      deadline: new Date(end).toISOString(),
      stages: [{ resources, duration: `${(end - start) / SECOND}s`, count: this.#count.valueAsNumber }],
      every: this.#every.value || null,
      zone: ZONE,
    };
  }

  async #ask(dryRun) {
    if (!this.draft) return this.#show(h("p.notice.bad", "It must end after it begins."));
    const body = { ...this.#request(), dry_run: dryRun };
    this.#show(null);
    const asking = (this.#asking = { dryRun });
    const refusal = await send("POST", "web/bookings", { body }).catch((error) => error);
    if (dryRun && asking !== this.#asking) return;
    if (refusal) this.#showRefusal(refusal);
    else if (dryRun) this.#showFits(body.name);
    else this.#showBooked(body.name);
  }

  #showFits(name) {
    const replaces = this.#calendar.taken.has(name) && ` It would replace the booking named ${name}.`;
    this.#show(h("p.notice.fine", h("strong", "This fits."), replaces));
  }

  #showBooked(name) {
    this.element.reset();
    this.#show(
      h("p.notice.fine", h("strong", "Booked."), " Run jobs in it with ", h("code", `--booking ${name}`), "."),
    );
    this.booked();
  }

  #showRefusal({ message, alternatives = [] }) {
    const offers = alternatives.map((alternative) =>
      h("button", { type: "button", onclick: () => this.#adopt(alternative) }, describeAlternative(alternative)),
    );
    const notice = h("p.notice.bad", h("strong", "Refused."), ` ${message}`);
    this.#show([notice, offers.length > 0 && h("p.muted", "Choose one that fits:"), offers], true);
  }

  #adopt({ start, request }) {
    const [{ resources, count = 1 }] = request.stages;
    const { resource } = this.#calendar;
    const length = this.draft.end - this.draft.start;
    // The form keeps whole minutes, so round toward the side on which the room lies.
    const round = Date.parse(start) < this.draft.start ? Math.floor : Math.ceil;
    const begins = round(Date.parse(start) / MINUTE) * MINUTE;
    this.#amount.value = inUnits(resource, amountsOf(resources)[resource]);
    this.#count.value = count;
    this.pick({ start: begins, end: begins + length });
    this.focus();
    this.check();
  }

  /** Whatever is shown replaces the answer to any question that is still on its way. */
  #show(verdict, refused = false) {
    this.#asking = null;
    this.#refused = refused;
    patch(this.#verdict, verdict);
    this.changed();
  }
}

function describeAlternative({ kind, start, request }) {
  if (kind === "time") return `The same, from ${dayAndTime(Date.parse(start))}`;
  const [{ resources, count = 1 }] = request.stages;
  return `${count > 1 ? `${count} × ` : ""}${describeResources(amountsOf(resources))}, at the same time`;
}
