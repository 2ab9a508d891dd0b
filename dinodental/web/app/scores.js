// How a new model did on the yardstick: a table against the one in use, and the curve of score over labelled images.
import { make, makeSvg } from "web/dom.js";
import { counted } from "web/words.js";

const [WIDTH, HEIGHT, MARGIN] = [460, 170, 36];

/** @typedef {{name: string, before: number | null, after: number | null, interval: number[] | null}} Row */
/** @typedef {{model: string, labelled: number, score: number}} CurvePoint */
/**
 * @typedef {object} Judgement As in server/loop/ledger.py.
 * @property {string} against
 * @property {string} verdict
 * @property {string} text
 * @property {number} images
 * @property {string} measure
 * @property {Row[]} rows
 * @property {CurvePoint[]} curve
 */

/** @param {number | null} value */
const figure = (value) => (value === null ? "–" : value.toFixed(1));
/** @param {number} value */
const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(1);

/** @param {Row} row */
function difference({ before, after, interval }) {
  if (before === null || after === null) return "";
  return `${signed(after - before)} (${interval ? interval.map(signed).join(" to ") : "too few to tell"})`;
}

/** @param {string} name @param {Judgement} judgement */
function table(name, { against, measure, rows }) {
  const line = (/** @type {"th" | "td"} */ tag, /** @type {string[]} */ texts) =>
    make("tr", {}, ...texts.map((text) => make(tag, {}, text)));
  const cells = (/** @type {Row} */ row, /** @type {number} */ place) => {
    const title = place ? row.name : `${row.name}, ${measure}`;
    return against ? [title, figure(row.before), figure(row.after), difference(row)] : [title, figure(row.after)];
  };
  const heading = against ? ["", `A: ${against}`, `B: ${name}`, "B − A (95% interval)"] : ["", name];
  return make("table", {}, line("th", heading), ...rows.map((row, place) => line("td", cells(row, place))));
}

/** Both axes start at zero, so that a small gain looks small. @param {Judgement} judgement */
function curve({ curve: points, measure }) {
  if (points.length < 2) return [];
  const [right, top] = [points.map((own) => own.labelled), points.map((own) => own.score)].map(
    (values) => 1.15 * Math.max(1, ...values),
  );
  const places = points.map(({ labelled, score }) => [
    MARGIN + (labelled / right) * (WIDTH - MARGIN),
    (HEIGHT - MARGIN) * (1 - score / top),
  ]);
  const marks = places.flatMap(([x, y], place) => [
    makeSvg("circle", { cx: x, cy: y, r: 3.5 }, makeSvg("title", {}, points[place].model)),
    makeSvg("text", { x, y: y - 8 }, figure(points[place].score)),
    makeSvg("text", { x, y: HEIGHT - MARGIN + 15 }, String(points[place].labelled)),
  ]);
  const [before, last] = points.slice(-2);
  const change = `From ${before.labelled} to ${last.labelled} labelled images, it changed by ${signed(last.score - before.score)}.`;
  return [
    make("h2", {}, "Does more labelling pay?"),
    makeSvg(
      "svg",
      { class: "curve", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": change },
      makeSvg("path", { class: "axes", d: `M${MARGIN} 0V${HEIGHT - MARGIN}H${WIDTH}` }),
      makeSvg("path", { d: `M${places.flat().join(" ")}` }),
      makeSvg("text", { x: WIDTH / 2, y: HEIGHT - 4 }, "Labelled images that it learnt from"),
      makeSvg("text", { transform: `translate(24 ${(HEIGHT - MARGIN) / 2}) rotate(-90)` }, measure),
      ...marks,
    ),
    make("p", {}, `${change} Labelling pays for as long as the curve climbs.`),
  ];
}

/** @param {string} name @param {Judgement} judgement */
export const scoresOf = (name, judgement) => [
  make("h2", {}, `${name} on the yardstick's ${counted(judgement.images, "image")}`),
  table(name, judgement),
  make("p", {}, judgement.text),
  ...curve(judgement),
];
