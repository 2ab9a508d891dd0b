// Numbers, dates and names as the page writes and compares them.
/** @import { Mark } from "web/types.js" */
import { MODEL } from "web/model.js";
import { state } from "web/store.js";

const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @param {string | number} time */
export const dateOf = (time) => DATES.format(new Date(time));

/** @param {number | null} score */
export const percent = (score) => (score === null ? "" : `${Math.round(100 * score)}%`);

/** @param {number} count @param {string} one */
export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

/** @param {string} name */
export const toothName = (name) => (state.universal && MODEL.universal[name]) || name;

/** @param {Mark} finding */
export const scoredName = (finding) => `${finding.class} ${percent(finding.score)}`.trim();

/** @param {Mark} finding */
export const findingName = (finding) =>
  scoredName(finding) +
  (finding.tooth ? ` on ${toothName(finding.tooth)}` : "") +
  (finding.state === "proposed" && finding.by ? `, only by ${finding.by}` : "");

/** Sorts T2 before T10. */
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/**
 * The form in which patient codes and searches are compared, as `name_key` in structures/names.py.
 * @param {string} text
 */
export const nameKey = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toUpperCase().toLowerCase();
