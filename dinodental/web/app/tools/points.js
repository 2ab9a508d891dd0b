// Dragging, adding and deleting the points of the chosen mark's outline. A box's points are its corners.
/** @import { Placed, Point, Tool } from "web/types.js" */
import { reshape } from "web/app/edits.js";
import { handle, hasArea, inImage, leaveTool, shapedMark } from "web/app/tools/common.js";
import { button } from "web/dom.js";
import { clamp, distance, dot, least, minus, plus, ringsOf, shapeOf, sizeOf } from "web/geometry.js";
import { notify } from "web/messages.js";
import { redrawTool } from "web/tools.js";
import { chooseAt } from "web/view/choosing.js";
import { casedPath } from "web/view/marks.js";
import { lookAt, onScreen } from "web/view/viewport.js";

// Pixels on the screen: between two handles of a dense outline, and of a mark that is too small to work on.
const [GAP, SMALL] = [22, 60];
const FEW = 12; // points of a ring, up to which each has a handle

/** @type {Point | null} The point that Delete would remove. */
let picked = null;
/** @type {Point[] | null} Those beside it while it is dragged. Only its two edges are drawn then, which keeps a drag smooth. */
let neighbours = null;

/** @param {Point | null} point @param {Point[] | null} beside */
function pick(point, beside = null) {
  [picked, neighbours] = [point, beside];
  redrawTool();
}

/** @param {Point} point */
const isPicked = (point) => picked !== null && distance(point, picked) === 0;

/** The points that have a handle. A model's outline has one every pixel or two, so the rest come with zooming. @param {Point[]} ring */
function handlesOf(ring) {
  let last = ring[ring.length - 1];
  return ring.filter((point, place) => {
    const room = Math.max(distance(point, last), distance(point, ring[(place + 1) % ring.length]));
    const isHandle = ring.length <= FEW || place === 0 || isPicked(point) || room >= onScreen(GAP);
    if (isHandle) last = point;
    return isHandle;
  });
}

/**
 * The rings with a handle's point replaced by `others`. The points from it to the handles beside it go with it.
 * @param {Point[][]} rings @param {Point} point @param {Point[]} others
 */
function replaced(rings, point, ...others) {
  return rings.map((ring) => {
    if (!ring.includes(point)) return ring;
    const handles = handlesOf(ring);
    const since = (/** @type {Point} */ own) => (ring.indexOf(own) - ring.indexOf(point) + ring.length) % ring.length;
    const beside = handles.map(since).filter(Boolean);
    const [next, previous] = beside.length < 2 ? [1, ring.length - 1] : [Math.min(...beside), Math.max(...beside)];
    return ring.flatMap((own) => (own === point ? others : next <= since(own) && since(own) <= previous ? [own] : []));
  });
}

/** @param {Point} point @param {Point} from @param {Point} to */
function nearestOnEdge(point, from, to) {
  const edge = minus(to, from);
  const share = clamp(dot(minus(point, from), edge) / (dot(edge, edge) || 1), 0, 1);
  return inImage(plus(from, [share * edge[0], share * edge[1]]));
}

/**
 * The handle within reach, or else a new point on the outline, with the rings that it is in.
 * @param {Placed} mark @param {Point} at @param {number} reach
 */
function pointAt(mark, at, reach) {
  const rings = ringsOf(mark);
  const point = least(rings.flatMap(handlesOf), (own) => distance(own, at));
  if (point && distance(point, at) <= reach) return { rings, point, isNew: false };
  const edges = rings.flatMap((ring) =>
    ring.map((from, place) => ({ from, point: nearestOnEdge(at, from, ring[(place + 1) % ring.length]) })),
  );
  const edge = least(edges, (own) => distance(own.point, at));
  if (!edge || distance(edge.point, at) > reach) return null;
  const added = rings.map((ring) => ring.flatMap((own) => (own === edge.from ? [own, edge.point] : [own])));
  return { rings: added, point: edge.point, isNew: true };
}

function deletePoint() {
  const mark = shapedMark();
  const rings = mark ? ringsOf(mark) : [];
  const point = rings.flat().find(isPicked);
  if (!mark || !point) return;
  const shape = shapeOf(replaced(rings, point).filter((ring) => ring.length > 2));
  if (!hasArea(shape.box)) return notify("An outline needs three points. To remove it, reject it.");
  reshape(mark, shape);
  pick(null);
}

/** @type {Tool} */
export const POINTS = {
  id: "points",
  label: "Points",
  key: "e",
  icon: "M5.5 12.5l3.5-6M11 6.5l3.5 6M8.5 3.5h3v3h-3zM3 12.5h3v3H3zM14 12.5h3v3h-3z",
  help() {
    const mark = shapedMark();
    if (!mark) return ["Click a finding or a tooth, to edit its points."];
    const remove = ringsOf(mark).flat().some(isPicked) ? [button("Delete point", deletePoint)] : [];
    return ["Drag a point, or click the outline to add one.", ...remove];
  },
  enter() {
    const mark = shapedMark();
    pick(null);
    if (mark && Math.max(...sizeOf(mark.box)) < onScreen(SMALL)) lookAt(mark.box);
  },
  tap(at, reach) {
    const mark = shapedMark();
    const found = mark && pointAt(mark, at, reach);
    pick(found?.point ?? null);
    if (!found) chooseAt(at, reach);
    else if (found.isNew) reshape(mark, shapeOf(found.rings));
  },
  drag(start, reach) {
    const mark = shapedMark();
    const found = mark && pointAt(mark, start, reach);
    if (!found) return null;
    pick(found.point);
    const rings = replaced(found.rings, found.point, found.point);
    const ring = rings.find((own) => own.includes(found.point)) ?? [];
    const [before, after] = [-1, 1].map((by) => ring[(ring.indexOf(found.point) + by + ring.length) % ring.length]);
    const movedTo = (/** @type {Point} */ to) => inImage(plus(found.point, minus(to, start)));
    return {
      move: (to) => pick(movedTo(to), [before, after]),
      end(to) {
        const shape = shapeOf(rings.map((own) => own.map((point) => (point === found.point ? movedTo(to) : point))));
        pick(movedTo(to));
        if (hasArea(shape.box)) reshape(mark, shape);
      },
      cancel: () => pick(null),
    };
  },
  draw() {
    const mark = shapedMark();
    const pickedHandle = (/** @type {Point} */ point) => handle(point, 6, "handle picked");
    if (picked && neighbours)
      return [...casedPath(`M${neighbours[0]} ${picked} ${neighbours[1]}`), pickedHandle(picked)];
    return (mark ? ringsOf(mark) : [])
      .flatMap(handlesOf)
      .map((point) => (isPicked(point) ? pickedHandle : handle)(point));
  },
  keys: { Delete: deletePoint, Backspace: deletePoint, Escape: leaveTool },
};
