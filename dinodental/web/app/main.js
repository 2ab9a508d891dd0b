// The page of `serve` starts here.
/** @import { Entry } from "web/types.js" */
import { startConflicts } from "web/app/conflicts.js";
import { loadReview, startDrafts } from "web/app/drafts.js";
import { startHistory } from "web/app/history.js";
import { startImageActions } from "web/app/image-actions.js";
import { startInspector } from "web/app/inspector.js";
import { startPatient } from "web/app/patient.js";
import { startReader } from "web/app/reader.js";
import { followServer } from "web/app/server.js";
import { startSigning } from "web/app/signing.js";
import { startStatus } from "web/app/status.js";
import { startToolbar } from "web/app/toolbar.js";
import { startUploads } from "web/app/uploads.js";
import { startViewer } from "web/view/viewer.js";
import { byName } from "web/words.js";

/** @param {Entry} a @param {Entry} b */
const oldestFirst = (a, b) => Date.parse(a.added ?? "") - Date.parse(b.added ?? "");

/** Damaged images, then the unfamiliar ones, then the others that wait. @param {Entry} image */
const urgency = (image) => [image.damage, !image.reviewed && image.message, !image.reviewed, true].findIndex(Boolean);

startViewer({
  picture: (image) => `images/${image.id}/picture?turn=${image.turn}`,
  thumbnail: (image) => `images/${image.id}/thumbnail?turn=${image.turn}`,
  review: loadReview,
  sorts: {
    Priority: (a, b) => urgency(a) - urgency(b) || (b.doubt ?? 0) - (a.doubt ?? 0) || oldestFirst(a, b),
    Newest: (a, b) => oldestFirst(b, a),
    Oldest: oldestFirst,
    Name: (a, b) => byName(a.name, b.name),
  },
  filters: {
    "All images": () => true,
    "To review": (image) => !image.reviewed,
    Reviewed: (image) => image.reviewed,
    Unfamiliar: (image) => Boolean(image.message),
    Damaged: (image) => Boolean(image.damage),
  },
});
startReader();
startDrafts();
startHistory();
startToolbar();
startInspector();
startSigning();
startPatient();
startConflicts();
startImageActions();
startUploads();
startStatus();
followServer();
