// Every change of an image's marks is a command that goes through `edit`, and can be undone. Each image has its own
// steps, so undoing never reaches another image.
/** @import { Review } from "web/types.js" */
import { changeDraft } from "web/app/drafts.js";
import { merge, sameMarks, withId } from "web/app/merging.js";
import { askForName } from "web/app/reader.js";
import { addCommand } from "web/commands.js";
import { notify } from "web/messages.js";
import { openReview, state, update } from "web/store.js";
import { toothAfter } from "web/teeth.js";
import { activeTool } from "web/tools.js";

/** @typedef {{before: Review, after: Review}} Step */

/** @type {Map<string | null, {turn: number, undo: Step[], redo: Step[]}>} */
const histories = new Map();

/** An image that is turned has new proposals, and so no steps. */
function stepsOf(id = state.id) {
  const turn = state.images.get(id ?? "")?.turn ?? 0;
  const known = histories.get(id);
  const steps = known?.turn === turn ? known : { turn, undo: [], redo: [] };
  histories.set(id, steps);
  return steps;
}

/** @param {string | null} id @param {Step} step */
export function record(id, step) {
  const steps = stepsOf(id);
  Object.assign(steps, { undo: [...steps.undo, step], redo: [] });
  update({});
}

/** A finding that was given no tooth on purpose follows the teeth. @param {Review} before @param {Review} after */
function withFindingsPlaced(before, after) {
  const findings = after.findings.map((finding) => {
    const was = withId(before.findings, finding.id);
    const tooth = was?.tooth === finding.tooth ? toothAfter(was, before, after, finding.box) : finding.tooth;
    return tooth === finding.tooth ? finding : { ...finding, tooth };
  });
  return { ...after, findings };
}

/**
 * Runs `act` on the open image's review, once the reader has given a name. Resolves to whether it ran.
 * @param {(review: Review) => unknown} act
 */
export async function asReader(act) {
  const [id, turn] = [state.id, openReview()?.turn];
  if (!state.reader && !(await askForName())) return false;
  const review = openReview();
  if (!review || id !== state.id || turn !== review.turn) return false;
  act(review);
  return true;
}

/** @param {Review} before @param {Review} after */
function takeEffect(before, after) {
  changeDraft({ mine: { ...after, reviewed: null } });
  if (before.reviewed) notify(`The signature of ${before.reviewed.by} is off, until someone signs the image again.`);
}

/**
 * Changes the open image's marks, which takes its signature off. Resolves to false if the reader gave no name.
 * @param {(review: Review) => Review} command
 */
export function edit(command) {
  return asReader((before) => {
    const after = { ...withFindingsPlaced(before, command(before)), reviewed: null };
    if (sameMarks(before, after)) return;
    record(state.id, { before, after });
    takeEffect(before, after);
  });
}

/**
 * Takes one step back or forth, and leaves alone what other windows changed since. It never signs.
 * @param {"undo" | "redo"} way
 */
function step(way) {
  return asReader((review) => {
    const steps = stepsOf();
    const last = steps[way].pop();
    if (!last) return;
    const [from, to] = way === "undo" ? [last.after, last.before] : [last.before, last.after];
    const { merged, conflicts } = merge([from], to, review);
    if (conflicts.length) return notify(`That step is passed over, since another window has changed the same mark.`);
    if (!last.after.reviewed) steps[way === "undo" ? "redo" : "undo"].push(last);
    takeEffect(review, merged);
  }).then(() => update({}));
}

export function startHistory() {
  const work = () => (activeTool().work?.exists() ? activeTool().work : null);
  addCommand({
    button: "undo",
    keys: ["Ctrl+z"],
    run: () => (work() ? work()?.undo() : step("undo")),
    when: () => work() || stepsOf().undo.length,
    repeats: true,
  });
  addCommand({
    button: "redo",
    keys: ["Ctrl+Shift+z", "Ctrl+y"],
    run: () => step("redo"),
    when: () => !work() && stepsOf().redo.length,
    repeats: true,
  });
}
