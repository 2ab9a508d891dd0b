// Joining two versions of a review that have a common ancestor. Saving and undoing both do that.
/** @import { Conflict, Mark, Review, Tooth } from "web/types.js" */
import { teethOf } from "web/findings.js";
import { toothAfter } from "web/teeth.js";

/** Whether two JSON values are alike, whatever the order of their keys. @param {any} a @param {any} b @returns {boolean} */
export function same(a, b) {
  if (a === b || !a || !b || typeof a !== "object") return a === b;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], b[key]));
}

/** @param {Review} a @param {Review} b */
export const sameMarks = (a, b) => a.turn === b.turn && same(a.teeth, b.teeth) && same(a.findings, b.findings);

/** @param {Review} a @param {Review} b */
export const sameContent = (a, b) => sameMarks(a, b) && a.patient === b.patient && same(a.reviewed, b.reviewed);

/** @template {Mark} Own @param {Own[]} marks @param {string} id */
export const withId = (marks, id) => marks.find((mark) => mark.id === id) ?? null;

/**
 * Which side's version of one thing counts. It is null if both changed it, each in another way.
 * @param {unknown[]} ancestors
 * @param {unknown} mine
 * @param {unknown} theirs
 */
function winner(ancestors, mine, theirs) {
  if (ancestors.some((ancestor) => same(ancestor, theirs))) return "mine";
  if (ancestors.every((ancestor) => same(ancestor, mine))) return "theirs";
  const unnamed = (/** @type {unknown} */ value) => (value instanceof Object ? { ...value, by: "" } : value);
  return same(unnamed(mine), unnamed(theirs)) ? "theirs" : null;
}

/**
 * For each mark, the side whose version counts. Theirs does for now where the two conflict.
 * @param {"teeth" | "findings"} part
 * @param {Review[]} ancestors
 * @param {Review} mine
 * @param {Review} theirs
 * @param {Conflict[]} conflicts It is added to.
 */
function sidesOf(part, ancestors, mine, theirs, conflicts) {
  /** @type {Map<string, Review>} */
  const sides = new Map();
  for (const id of new Set([...theirs[part], ...mine[part]].map((mark) => mark.id))) {
    const of = (/** @type {Review} */ review) => withId(/** @type {Mark[]} */ (review[part]), id);
    const side = winner(ancestors.map(of), of(mine), of(theirs));
    if (!side) conflicts.push({ part, id, mine: of(mine) });
    sides.set(id, side === "mine" && !same(of(mine), of(theirs)) ? mine : theirs);
  }
  return sides;
}

/**
 * Two teeth with one number conflict too.
 * @param {Review[]} ancestors @param {Review} mine @param {Review} theirs @param {Conflict[]} conflicts
 * @returns {Tooth[]}
 */
function mergeTeeth(ancestors, mine, theirs, conflicts) {
  const sides = sidesOf("teeth", ancestors, mine, theirs, conflicts);
  for (;;) {
    const teeth = [...sides].flatMap(([id, side]) => withId(side.teeth, id) ?? []);
    const live = teethOf({ teeth });
    const isTwice = (/** @type {Tooth} */ tooth) =>
      live.some((other) => other !== tooth && other.tooth === tooth.tooth);
    const clash = live.find((tooth) => sides.get(tooth.id) === mine && isTwice(tooth));
    if (!clash) return teeth;
    conflicts.push({ part: "teeth", id: clash.id, mine: clash });
    sides.set(clash.id, theirs);
  }
}

/**
 * Applies to `theirs` what `mine` changed. Their signature stays only on their own marks, and mine never does.
 * @param {Review[]} ancestors The common one, and any later version of mine that they may have got.
 * @param {Review} mine
 * @param {Review} theirs
 * @returns {{merged: Review, conflicts: Conflict[]}}
 */
export function merge(ancestors, mine, theirs) {
  /** @type {Conflict[]} */
  const conflicts = [];
  const teeth = mergeTeeth(ancestors, mine, theirs, conflicts);
  const findings = [...sidesOf("findings", ancestors, mine, theirs, conflicts)].flatMap(([id, side]) => {
    const finding = withId(side.findings, id);
    if (!finding) return [];
    const isSettled = same(finding, withId(ancestors[0].findings, id));
    const tooth = isSettled ? finding.tooth : toothAfter(finding, side, { teeth });
    return tooth === finding.tooth ? finding : { ...finding, tooth };
  });
  const patients = ancestors.map((ancestor) => ancestor.patient);
  const side = winner(patients, mine.patient, theirs.patient);
  if (!side) conflicts.push({ part: "patient", id: "patient", mine: mine.patient });
  const merged = { ...theirs, teeth, findings, patient: side === "mine" ? mine.patient : theirs.patient };
  const isReopened = !mine.reviewed && same(ancestors[0].reviewed, theirs.reviewed);
  return { merged: isReopened || !sameMarks(merged, theirs) ? { ...merged, reviewed: null } : merged, conflicts };
}
