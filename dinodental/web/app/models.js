// Training from the page, and choosing the model in use. server/loop/service.py is the other side.
/** @import { Judgement } from "web/app/scores.js" */
import { scoresOf } from "web/app/scores.js";
import { pause, refresh, request } from "web/app/server.js";
import { addCommand } from "web/commands.js";
import { button, element, fill, make, select, spaced } from "web/dom.js";
import { causeOf } from "web/messages.js";
import { MODEL } from "web/model.js";
import { update } from "web/store.js";
import { counted, dateOf } from "web/words.js";

const FOLLOW_MS = 2000;

/**
 * @typedef {object} KnownModel
 * @property {string} name
 * @property {string | null} trained
 * @property {number} labelled
 * @property {number} unlabelled
 * @property {boolean} fits
 * @property {Judgement | null} judgement
 */
/**
 * @typedef {object} Loop
 * @property {boolean} trains
 * @property {{labelled: number, yardstick: number, unlabelled: number}} counts
 * @property {string} obstacle
 * @property {string | null} recipe
 * @property {string | null} start
 * @property {string} in_use
 * @property {KnownModel[]} models
 * @property {{name: string, state: "running" | "stopped" | "failed", error: string} | null} training
 * @property {{title: string, done: number, total: number, left: number} | null} progress
 * @property {number} waiting
 * @property {string} problem
 */

/** @type {Loop | null} */
let loop = null;
let chosen = "";
/** @type {Record<string, string>} What each part was last drawn from, so that a button stays under the pointer. */
const drawnFrom = {};

const dialog = () => /** @type {HTMLDialogElement} */ (element("models"));

/** @param {string} id @param {unknown} values @param {() => (Node | string)[]} content */
function draw(id, values, content) {
  if (drawnFrom[id] !== JSON.stringify(values)) fill(element(id), content());
  drawnFrom[id] = JSON.stringify(values);
}

/** @param {"POST" | "DELETE"} method @param {string} path @param {object} [content] */
async function act(method, path, content) {
  element("models-error").textContent = await request(method, path, content).then(() => "", causeOf);
  await Promise.all([fetchLoop(), refresh()]);
}

const train = () => act("POST", "training", { steps: Number(select("training-length").value) || null });

/** @param {Loop} own */
function trainingControls({ trains, obstacle, training, progress }) {
  if (!trains) {
    const text =
      "To judge models fairly, every fifth patient is set aside. Their images show no proposals until they are signed.";
    return [make("p", {}, text), button("Set a yardstick aside", () => act("POST", "yardstick"), "primary")];
  }
  if (!training) return obstacle ? [make("p", {}, obstacle)] : [button("Train", train, "primary")];
  if (training.state === "running") return [button("Stop", () => act("POST", "training/stop"))];
  if (progress) return ["Stopping…"];
  return [
    make("p", { className: training.error && "failed" }, training.error || `${training.name} has been stopped.`),
    button("Go on", train, "primary"),
    button("Discard it", () => act("DELETE", "training")),
  ];
}

/** @param {Loop["progress"]} progress */
function progressText(progress) {
  if (!progress?.total) return "Starting…";
  const left = progress.left < 90 ? `${progress.left} s` : `${Math.round(progress.left / 60)} min`;
  return `${progress.title}: ${progress.done} of ${progress.total}, ${left} left`;
}

/** @param {KnownModel} model @param {Loop} own */
function modelRow(model, { in_use }) {
  const learnt = `${dateOf(model.trained ?? 0)}, from ${model.labelled} labelled and ${model.unlabelled} unlabelled images`;
  const name = model.judgement ? button(model.name, () => drawLoop(model.name), "link") : model.name;
  const use = button("Use it", () => act("POST", "models/use", { name: model.name }));
  const end = model.name === in_use ? make("strong", {}, "In use") : model.fits ? use : "Other classes";
  return make("li", { className: "row" }, name, make("small", {}, model.trained ? learnt : "Given at the start"), end);
}

/** The newest model, if it was neither better nor worse than the one in use. @param {Loop} own */
function offered({ models, in_use }) {
  const { judgement, name, fits } = models.at(-1) ?? {};
  return fits && judgement && judgement.verdict !== "a" && judgement.against === in_use ? name : "";
}

function drawLoop(choice = chosen) {
  chosen = choice;
  if (!loop) return;
  const [own, { counts, training, progress, models }] = [loop, loop];
  const isRunning = training?.state === "running";
  const note = isRunning ? "training…" : training?.state || (offered(own) && "one is offered");
  element("open-models").textContent = note ? `Models: ${note}` : "Models";
  if (!dialog().open) return;
  element("training-facts").textContent = spaced(
    `${counted(counts.labelled, "signed image")} to learn from, ${counts.unlabelled} unlabelled,`,
    `and ${counts.yardstick} signed in the yardstick.`,
    own.recipe && `The recipe is ${own.recipe}.`,
    own.start && `It starts from ${own.start}.`,
  );
  select("training-length").hidden = Boolean(training || own.obstacle);
  element("training-progress").hidden = !isRunning;
  element("training-text").textContent = `${progressText(progress)}. You can go on labelling.`;
  Object.assign(element("training-bar"), { max: progress?.total || 1, value: progress?.done ?? 0 });
  const work = own.in_use ? "wait for the model's proposals" : "are still to be looked at, to suggest varied ones";
  element("models-waiting").textContent = own.problem || (own.waiting ? `${own.waiting} images ${work}.` : "");
  draw("training-controls", [own.trains, own.obstacle, training, !progress], () => trainingControls(own));
  draw("model-list", [models, own.in_use], () => models.toReversed().map((model) => modelRow(model, own)));
  const shown = models.find((model) => model.name === chosen) ?? models.findLast((model) => model.judgement);
  const offer = `${shown?.name} has not proved better, so it has not taken over. You may use it all the same.`;
  draw("model-scores", [shown, own.in_use], () =>
    shown?.judgement ? [shown.name === offered(own) ? offer : "", ...scoresOf(shown.name, shown.judgement)] : [],
  );
}

async function fetchLoop() {
  loop = (await request("GET", "models").catch(() => null))?.content ?? loop;
  drawLoop();
}

/** The list takes up a new order only when the reader sorts it again. */
export async function fetchSuggestions() {
  /** @type {string[] | undefined} */
  const ids = MODEL.trains ? (await request("GET", "next").catch(() => null))?.content : undefined;
  if (ids) update({ suggested: new Map(ids.map((id, place) => [id, place])) });
}

export async function followModels() {
  const open = () => {
    dialog().showModal();
    drawLoop("");
    fetchLoop();
  };
  addCommand({ button: "open-models", run: open, when: () => MODEL.task });
  addCommand({ button: "close-models", run: () => dialog().close() });
  for (let round = 1; ; round++) {
    const wasWaiting = loop?.waiting;
    await fetchLoop();
    if (round % 15 === 0 || (wasWaiting && !loop?.waiting)) await fetchSuggestions();
    await pause(FOLLOW_MS);
  }
}
