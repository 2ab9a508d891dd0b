// The page of a `predict` folder starts here.
/** @import { Entry, Review } from "web/types.js" */
import { make } from "web/dom.js";
import { standing } from "web/findings.js";
import { MODEL } from "web/model.js";
import { changeImages } from "web/navigation.js";
import { startViewer } from "web/view/viewer.js";

/** @param {string} id @param {string} ending */
const fileOf = (id, ending) => `review/${encodeURIComponent(id)}${ending}`;

/**
 * A page on disk may not fetch a file, but it may run a script. That script puts the review on its own element.
 * @param {string} id
 * @returns {Promise<Review>}
 */
function review(id) {
  return new Promise((resolve, reject) => {
    const script = make("script", { src: fileOf(id, ".js") });
    script.onload = script.onerror = () => {
      script.remove();
      if ("review" in script) resolve(/** @type {Review} */ (script.review));
      else reject(new Error("Its findings are missing. Keep the folder `review` beside this page."));
    };
    document.head.append(script);
  });
}

/** @param {Entry} image */
const surest = (image) => Math.max(0, ...standing(image).map((finding) => finding.score ?? 0));

startViewer({
  picture: (image) => fileOf(image.id, ".jpg"),
  thumbnail: (image) => fileOf(image.id, "-small.jpg"),
  review,
  sorts: {
    Priority: (image) => [-standing(image).length, -surest(image), Number(!image.message)],
    Name: (image) => [image.name],
  },
  filters: {
    "All images": () => true,
    "With findings": (image) => standing(image).length > 0,
    Unfamiliar: (image) => Boolean(image.message),
  },
});
changeImages(MODEL.images);
