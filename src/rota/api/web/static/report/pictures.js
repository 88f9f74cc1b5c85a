// A report's charts and timelines. The charts show the whole simulation, and steer the timelines through it.

import { barLegend, colourLegend } from "../draw/captions.js";
import { Chart } from "../draw/chart.js";
import { seriesColours } from "../draw/palette.js";
import { Timeline } from "../draw/timeline.js";
import { Viewport } from "../draw/viewport.js";
import { number, percent, queueName, resourceName } from "../lib/amounts.js";
import { h } from "../lib/dom.js";
import { DAY, HOUR, MINUTE, elapsedClock } from "../lib/time.js";
import { card, iconButton } from "../lib/widgets.js";
import { sideLegend } from "./figures.js";

const LEGIBLE_BARS_PER_TRACK = 400;
const WAITS = [
  { under: MINUTE, name: "Waited under 1m", hue: "series-1" },
  { under: HOUR, name: "under 1h", hue: "series-0" },
  { under: DAY, name: "under 1d", hue: "series-2" },
  { under: Infinity, name: "longer", hue: "series-4" },
];

export function pictures({ start, end, sides }) {
  const viewport = openingView(start, end, sides[0]);
  const chart = (title, key, format, ceiling) => {
    const drawn = new Chart({ label: `${title} over time`, clock: elapsedClock, viewport });
    const series = sides.map((side) => ({ name: side.label, hue: side.hue, values: side[key] })).reverse();
    drawn.show({ from: start, to: end, series, format, ceiling });
    return card(title, drawn.element, sideLegend(sides));
  };
  const charts = h(
    ".pair",
    chart(`Utilization of ${resourceName(sides[0].summary.resource)}`, "utilization", percent, 1),
    chart("Backlog: jobs not yet started", "backlog", (jobs) => number(jobs, 1)),
  );
  return [charts, timelines(sides, viewport)];
}

/** A long log opens where its backlog was worst, zoomed in far enough for single jobs to show. */
function openingView(start, end, { tracks, backlog }) {
  const viewport = new Viewport(start, end, { earliest: start, latest: end });
  const most = tracks.reduce((sofar, track) => Math.max(sofar, track.bars.length), 1);
  const worst = (backlog.indexOf(Math.max(...backlog)) + 0.5) / backlog.length;
  viewport.place(start + worst * (end - start), 0.5, ((end - start) * LEGIBLE_BARS_PER_TRACK) / most);
  return viewport;
}

function timelines(sides, viewport) {
  const { hueOf, series } = colouring(sides);
  const room = () => (sides.length > 1 ? 330 : 520);
  const pictureOf = ({ label, tracks }) => {
    const timeline = new Timeline({ viewport, clock: elapsedClock, room });
    timeline.show(tracks, hueOf);
    return [sides.length > 1 && h("h3.muted", label), timeline.element];
  };
  const has = (test) => sides.some((side) => side.tracks.some((track) => track.bars.some(test)));
  const kinds = [
    [{ kind: "ran" }, "Ran", true],
    [
      { kind: "ran", outcome: "evicted" },
      "Evicted or timed out",
      has((bar) => ["evicted", "timed_out"].includes(bar.outcome)),
    ],
    [{ kind: "booking" }, "Booked", has((bar) => bar.kind === "booking")],
    [{ kind: "drain" }, "Drain", has((bar) => bar.kind === "drain")],
  ];
  const toolbar = h(
    ".row",
    h("h2", "Timeline"),
    h("span.muted.grow", h("span.optional", "Drag it, or press a chart above, to move through time.")),
    h(
      ".buttons",
      iconButton("minus", "Zoom out", () => viewport.zoom(2)),
      iconButton("plus", "Zoom in", () => viewport.zoom(0.5)),
      h("button", { type: "button", onclick: () => viewport.zoom(Infinity) }, "Show all"),
    ),
  );
  const legends = h(
    ".legends",
    barLegend(
      kinds.filter(([, , present]) => present),
      { live: false },
    ),
    colourLegend(series),
  );
  return card(null, toolbar, sides.map(pictureOf), legends);
}

/** Bars take their queue's colour. With one queue that would say nothing, so the colour says how long they waited. */
function colouring(sides) {
  const queues = [...new Set(sides.flatMap((side) => side.summary.by_queue.map(({ name }) => name)))];
  if (queues.length === 1)
    return { hueOf: (bar) => WAITS.find(({ under }) => !(bar.waited >= under)).hue, series: WAITS };
  const hueOf = seriesColours(queues);
  return {
    hueOf: (bar) => hueOf(bar.queue),
    series: queues.map((path) => ({ name: queueName(path), hue: hueOf(path) })),
  };
}
