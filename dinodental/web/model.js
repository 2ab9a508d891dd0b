// What the model can find, as PageSettings in reporting/review.py describes it.
/** @import { PackedEntry } from "web/types.js" */

/**
 * @type {{
 *   name: string, task: string, classes: {name: string, colour: string, threshold: number}[], toothClass: string,
 *   hasTeeth: boolean, arches: string[][] | null, numbers: string[], universal: Record<string, string>,
 *   scored: boolean, shapes: boolean, images: PackedEntry[], showUniversal: boolean, megabytes: number,
 *   edition: string, trains: boolean
 * }}
 */
export const MODEL = JSON.parse(document.getElementById("model")?.textContent ?? "");

export const CLASS_NAMES = MODEL.classes.map((own) => own.name);

/** @param {string} name */
export const colourOf = (name) => MODEL.classes.find((own) => own.name === name)?.colour ?? "white";
