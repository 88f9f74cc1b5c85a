// Beside the calendar: what the user may still book, and the bookings on show.

import { amountsOf, describeAmount, describeResources, inUnits, number, resourceName } from "../../lib/amounts.js";
import { h } from "../../lib/dom.js";
import { HOUR, dayAndTime, duration } from "../../lib/time.js";
import { send } from "../api.js";
import { confirmThen } from "../parts.js";

export function quota({ capacity, peak, left, window }, resource) {
  const whole = describeAmount(resource, capacity[resource] ?? 0);
  if (!left || !peak) return h("p.muted", `This calendar has no quota: anyone may book what is free of its ${whole}.`);
  const unit = { cpu: "CPU", gpu: "GPU", memory: "GiB" }[resource] ?? resourceName(resource);
  const hours = inUnits(resource, left[resource] ?? 0) / HOUR;
  return [
    h("p", h("span.lead", `${number(hours, 1)} ${unit}-hours`), " left"),
    h(
      "p.muted",
      `Counted over any span of ${duration(window)} that includes now. `,
      `You may book ${describeAmount(resource, peak[resource] ?? 0)} at once, out of ${whole}.`,
    ),
  ];
}

export function upcoming(bookings, { now, identity, refresh }) {
  const ahead = bookings
    .map((booking) => ({ booking, next: booking.upcoming.find((span) => Date.parse(span.end) > now) }))
    .filter(({ next }) => next)
    .sort((a, b) => Date.parse(a.next.start) - Date.parse(b.next.start));
  if (!ahead.length) return h("p.muted", "Nothing is booked on these days. Drag on the calendar to book.");
  const item = ({ booking, next }) => {
    const start = Date.parse(next.start);
    const repeats = booking.request.every ? `, every ${booking.request.every}` : "";
    const size = `${describeResources(amountsOf(next.resources))} for ${duration(Date.parse(next.end) - start)}`;
    return h(
      "li",
      h("div", h("b", booking.name), h("p", `${size}, by ${booking.user}`), h("p", dayAndTime(start) + repeats)),
      booking.user === identity.user || identity.admin ? unbookButton(booking.name, refresh) : h("span"),
    );
  };
  return h("ul.upcoming", ahead.map(item));
}

function unbookButton(name, refresh) {
  const words = {
    question: `Give up ${name}?`,
    consequence: "Others may then book its room, each time that it would have occurred.",
    verb: "Give it up",
  };
  const unbook = () => send("DELETE", `api/v1/bookings/${encodeURIComponent(name)}`).then(refresh);
  return h(
    "button",
    { type: "button", "aria-label": `Give up ${name}`, onclick: () => confirmThen(words, unbook) },
    "Give up",
  );
}
