// Gives out places for text on the picture, as reporting/tags.py does.
/** @import { Box, Point } from "web/types.js" */
import { areaOf, clamp, grown, middleOf, overlap, sizeOf } from "web/geometry.js";

/** Pixels on the screen: of a letter, of a line, and of the ring round a finding that is smaller than that. */
export const [LETTER, LINE, RING] = [13, 16, 7];

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = `600 ${LETTER}px system-ui, sans-serif`;

/** @param {Box} box @param {number} scale */
export const needsRing = (box, scale) => Math.max(...sizeOf(box)) * scale < RING;

/** No text covers another or a small finding, where that can be helped. */
export class Labels {
  /**
   * @param {Box[]} findings
   * @param {number} scale The size of the image's pixels on the screen.
   * @param {Box} frame Text stays within it.
   */
  constructor(findings, scale, frame) {
    this.scale = scale;
    this.frame = frame;
    this.line = LINE / scale;
    this.small = findings.map((box) => this.#padded(box)).filter((box) => areaOf(box) < (4 * this.line) ** 2);
    /** @type {Box[]} */
    this.taken = [];
  }

  /** The middle of a text within a box. @param {Box} box @param {string} text @param {number} letter */
  within(box, text, letter) {
    const [x, y] = middleOf(box);
    const middles = [[x, y]];
    const farthest = Math.min(sizeOf(box)[1] / 2, 4 * this.line);
    for (let away = this.line / 2; away <= farthest; away += this.line / 2) middles.push([x, y - away], [x, y + away]);
    return this.#take(middles, (this.#widthOf(text) * letter) / LETTER);
  }

  /** The middle of a text beside a box. @param {Box} finding @param {string} text */
  beside(finding, text) {
    const [box, width, line] = [this.#padded(finding), this.#widthOf(text), this.line];
    const [x, y] = middleOf(box);
    const [above, below, aside] = [box[1] - 0.7 * line, box[3] + 0.7 * line, 0.2 * line + width / 2];
    const middles = [above, below].map((down) => [x, down]);
    middles.push([box[2] + aside, y], [box[0] - aside, y]);
    for (let away = line / 2; away < 8 * line; away += line / 2) {
      for (const across of [x, x - width / 2, x + width / 2])
        middles.push([across, above - away], [across, below + away]);
    }
    return this.#take(middles, width);
  }

  /** @param {Box} box */
  #padded(box) {
    return needsRing(box, this.scale) ? grown(box, RING / this.scale) : box;
  }

  /** @param {string} text */
  #widthOf(text) {
    return (ruler.measureText(text).width + 3) / this.scale;
  }

  /** The first of the places that covers least. @param {Point[]} middles @param {number} width */
  #take(middles, width) {
    const half = [width / 2, this.line / 2];
    let [choice, lowest] = [this.frame, Infinity];
    for (const middle of middles) {
      const [x, y] = half.map((own, axis) => clamp(middle[axis], this.frame[axis] + own, this.frame[axis + 2] - own));
      const place = [x - half[0], y - half[1], x + half[0], y + half[1]];
      const covered = (/** @type {Box[]} */ boxes) => boxes.reduce((sum, box) => sum + overlap(place, box), 0);
      const cost = 20 * covered(this.taken) + covered(this.small);
      if (cost < lowest) [choice, lowest] = [place, cost];
      if (!cost) break;
    }
    this.taken.push(choice);
    return middleOf(choice);
  }
}
