// The types that the modules share. Marks and reviews are as in structures/reviews.py, and are never changed in place.

/** @typedef {number[]} Point x and y, in the image's pixels */
/** @typedef {number[]} Box x0, y0, x1 and y1, in the image's pixels */
/** @typedef {{box: Box, outline: Point[][]}} Shape A ring within another is a hole. */

/**
 * @typedef {object} Mark A tooth or a finding.
 * @property {string} id
 * @property {string} class
 * @property {number | null} score
 * @property {boolean} passes Whether it reaches the threshold of the run that found it.
 * @property {Box | null} box A class of the whole image has none.
 * @property {Point[][]} outline
 * @property {string | null} tooth A tooth's own name, or that of the tooth that a finding lies on.
 * @property {"proposed" | "accepted" | "rejected"} state
 * @property {"model" | "corrected" | "drawn"} origin
 * @property {string} by
 */
/** @typedef {Mark & Shape} Placed */
/** @typedef {Placed & {tooth: string}} Tooth */
/** @typedef {Pick<Mark, "class" | "score" | "passes" | "state">} Verdict What the list of images knows of a finding. */

/**
 * @typedef {object} Review All that a person may change of one image.
 * @property {number} revision
 * @property {number} turn Clockwise quarter turns of the picture, plus 4 if it was mirrored before them.
 * @property {Tooth[]} teeth
 * @property {Mark[]} findings
 * @property {string} patient
 * @property {{by: string, at: string} | null} reviewed
 */

/** @typedef {"left" | "right" | "top" | "bottom"} Edge */
/**
 * @typedef {object} Entry All that the page holds of an image until it is opened.
 * @property {string} id
 * @property {string} name
 * @property {number[]} size
 * @property {string} message Why the model cannot judge the image, if so.
 * @property {string} teeth_message Why it has no tooth numbers, if the model for teeth does not know such an image.
 * @property {{right: Edge, left: Edge, assumed: boolean} | null} sides Where the patient's right and left are.
 * @property {{x: number, y: number, note: string} | null} [spacing] Millimetres a pixel, before any turn.
 * @property {number} revision
 * @property {number} turn
 * @property {Verdict[]} findings
 * @property {number} teeth
 * @property {string} patient
 * @property {boolean} reviewed
 * @property {string} [summary] The caption of an image for which the model has no classes.
 * @property {string} [header_code] Stands for the patient that its DICOM header named.
 * @property {string[]} [unknown] The classes that its signed reading says nothing about.
 * @property {string} [model] Empty if none has examined it.
 * @property {boolean} [yardstick] Whether it judges the models, and so shows no proposals.
 * @property {boolean} [touched] Whether anyone has a reading of it.
 * @property {string[]} [signed_by]
 * @property {boolean} [to_settle] Whether several readers have signed it, each without the others' marks.
 * @property {boolean} [blind] Whether its findings are kept from this window.
 * @property {string} [added]
 * @property {number} [doubt]
 * @property {{cause: string, restorable: boolean}} [damage] Why its review cannot be read.
 */

/** @typedef {Omit<Entry, "findings"> & {findings: [string, Mark["state"], boolean, Mark["score"][]][]}} PackedEntry */

/**
 * @typedef {object} Source Where the images come from: a folder of `predict`, or the server.
 * @property {(image: Entry) => string} picture
 * @property {(image: Entry) => string} thumbnail
 * @property {(id: string) => Promise<Review>} review
 * @property {Record<string, (image: Entry) => (number | string)[]>} sorts Each gives the keys to sort by. They are
 *   listed by their names on the page, the default first.
 * @property {Record<string, (image: Entry) => boolean>} filters Likewise.
 */
/** @typedef {{search: string, filter: string, class: string, sort: string}} Query */

/**
 * @typedef {object} Gesture A drag. Only `end` may edit.
 * @property {(point: Point) => void} move
 * @property {(point: Point) => void} [end]
 * @property {() => void} [cancel]
 */
/**
 * @typedef {object} Tool What the pointer does on the picture. `reach` is how near it must be to take a handle.
 * @property {string} id
 * @property {string} label
 * @property {string} key
 * @property {string} icon An SVG path in a box of 20 x 20.
 * @property {() => (Node | string)[]} [help] What is shown over the picture while the tool is in use.
 * @property {(point: Point, reach: number) => Gesture | null} [drag] With none, the picture pans.
 * @property {(point: Point, reach: number) => void} [tap]
 * @property {(point: Point | null) => void} [hover]
 * @property {() => SVGElement[]} [draw] Its handles and previews.
 * @property {Record<string, () => unknown>} [keys] They go before the page's own.
 * @property {() => void} [enter]
 * @property {Work} [work]
 */
/**
 * @typedef {object} Work What a tool holds that is not yet an edit.
 * @property {() => boolean} exists
 * @property {() => Promise<boolean>} finish Makes it an edit, or asks. False if the person wants to go on with it.
 * @property {() => void} undo Takes back its last step.
 * @property {() => void} discard
 */

/**
 * This window's version of something that another window changed too. A mark that this window removed is null.
 * @typedef {{part: "teeth" | "findings", id: string, mine: Mark | null}
 *   | {part: "patient", id: string, mine: string}} Conflict
 */

export {};
