// Where teeth are: which one a point lies on, and in which row of the chart each belongs.
/** @import { Box, Mark, Point, Tooth } from "web/types.js" */
import { teethOf } from "web/findings.js";
import { dot, encloses, holds, least, middleOf, minus, sizeOf } from "web/geometry.js";
import { MODEL } from "web/model.js";

const ACROSS = 3; // how much more a distance counts across the arches than along them
const OTHER_JAW = 0.7; // of a tooth's height: a tooth that is so far across from it is in the other jaw

/**
 * Outlines go before boxes, and then the tooth whose middle is nearest wins, as in teeth/placing.py.
 * @param {Point} point
 * @param {Tooth[]} teeth
 */
export function toothAt(point, teeth) {
  const near = teeth.filter((tooth) => holds(tooth.box, point));
  const within = near.filter((tooth) => !tooth.outline.length || encloses(tooth.outline, point));
  const offset = (/** @type {Tooth} */ { box }) =>
    Math.hypot(...minus(point, middleOf(box)).map((value, axis) => value / sizeOf(box)[axis]));
  return least(within.length ? within : near, offset) ?? null;
}

/**
 * The name of a finding's tooth after a change of the teeth, or of its own box. It goes with its tooth, whatever that
 * is called now, unless it has come to lie on another.
 * @param {Mark} finding As it was.
 * @param {{teeth: Tooth[]}} before
 * @param {{teeth: Tooth[]}} after
 */
export function toothAfter(finding, before, after, box = finding.box) {
  if (!finding.box || !box) return finding.tooth;
  const under = toothAt(middleOf(box), teethOf(after));
  if (under?.id !== toothAt(middleOf(finding.box), teethOf(before))?.id) return under?.tooth ?? null;
  const own = teethOf(before).find((tooth) => tooth.tooth === finding.tooth);
  if (!own) return finding.tooth;
  return (teethOf(after).find((tooth) => tooth.id === own.id) ?? under)?.tooth ?? null;
}

/**
 * The tooth beside a box, with the steps from it to the box: `along` the arch in teeth, and `jaws` downward, which is
 * 0 in the same jaw.
 * @param {Box} box
 * @param {Tooth[]} teeth
 * @param {Point} direction A unit vector along the arches.
 */
export function neighbourOf(box, teeth, direction = [1, 0]) {
  const [x, y] = direction.map(Math.abs);
  const steps = teeth.map((tooth) => {
    const offset = minus(middleOf(box), middleOf(tooth.box));
    const size = sizeOf(box).map((side, axis) => (side + sizeOf(tooth.box)[axis]) / 2);
    const [along, across] = [dot(offset, direction), dot(offset, [-direction[1], direction[0]])];
    const jaws = Math.abs(across) > OTHER_JAW * dot(size, [y, x]) ? Math.sign(across) : 0;
    return { tooth, along: along / dot(size, [x, y]), jaws, cost: Math.hypot(along, ACROSS * across) };
  });
  return least(steps, (step) => step.cost);
}

/**
 * The model counts along the upper arch and then the lower, so the second row begins where its count jumps back to the
 * left. A tooth that a person drew goes beside its neighbour.
 * @param {Tooth[]} teeth
 */
function countedRows(teeth) {
  const found = teeth.filter((tooth) => tooth.origin !== "drawn");
  const second = found.findIndex(({ box }, place) => place > 0 && box[2] < found[place - 1].box[0]);
  const rows = second < 0 ? [found] : [found.slice(0, second), found.slice(second)];
  for (const tooth of teeth.filter((own) => own.origin === "drawn")) {
    const beside = neighbourOf(tooth.box, rows.flat());
    const row = rows.find((own) => beside && own.includes(beside.tooth)) ?? rows[0];
    if (beside?.jaws && rows.length === 1) rows.splice(beside.jaws > 0 ? 1 : 0, 0, [tooth]);
    else row.splice(beside ? row.indexOf(beside.tooth) + Number(beside.along > 0) : 0, 0, tooth);
  }
  return rows.map((row) => teethOf({ teeth: row }).map((tooth) => tooth.tooth));
}

/**
 * The names in each row of the chart. A tooth beyond the usual numbers, such as 29, is at the end of its quadrant.
 * @param {Tooth[]} teeth With the rejected ones.
 */
export function chartRows(teeth) {
  if (!MODEL.arches) return countedRows(teeth);
  const usual = MODEL.arches.flat();
  const extra = teethOf({ teeth }).flatMap(({ tooth }) => (usual.includes(tooth) ? [] : [tooth]));
  const beyond = (/** @type {string} */ last) => extra.filter((name) => name[0] === last[0]);
  return MODEL.arches.map((arch) => [...beyond(arch[0]), ...arch, ...beyond(arch[arch.length - 1])]);
}
