// The page of `serve` starts here.
/** @import { Entry } from "web/types.js" */
import { startClasses } from "web/app/classes.js";
import { followClinic } from "web/app/clinic.js";
import { startConflicts } from "web/app/conflicts.js";
import { loadReview, startDrafts } from "web/app/drafts.js";
import { startHistory } from "web/app/history.js";
import { startImageActions } from "web/app/image-actions.js";
import { startInspector } from "web/app/inspector.js";
import { fetchSuggestions, followModels } from "web/app/models.js";
import { startPatient } from "web/app/patient.js";
import { startReader } from "web/app/reader.js";
import { startReadings } from "web/app/readings.js";
import { followServer } from "web/app/server.js";
import { startSigning } from "web/app/signing.js";
import { startStatus } from "web/app/status.js";
import { startToolbar } from "web/app/toolbar.js";
import { startUploads } from "web/app/uploads.js";
import { MODEL } from "web/model.js";
import { state } from "web/store.js";
import { startViewer } from "web/view/viewer.js";

/** @param {Entry} image */
const timeOf = (image) => Date.parse(image.added ?? "") || 0;

/** Damaged images, then the unfamiliar ones, then the others that wait. @param {Entry} image */
const urgency = (image) => [image.damage, !image.reviewed && image.message, !image.reviewed, true].findIndex(Boolean);

/** Images that have come since the server suggested an order go after the others that wait. @param {Entry} image */
const suggestion = (image) => [
  image.damage ? 0 : image.reviewed ? 2 : 1,
  state.suggested.get(image.id) ?? state.suggested.size,
  timeOf(image),
];

startViewer({
  picture: (image) => `images/${image.id}/picture?turn=${image.turn}`,
  thumbnail: (image) => `images/${image.id}/thumbnail?turn=${image.turn}`,
  review: loadReview,
  sorts: {
    ...(MODEL.trains ? { Suggested: suggestion } : {}),
    Priority: (image) => [urgency(image), -(image.doubt ?? 0), timeOf(image)],
    Newest: (image) => [-timeOf(image)],
    Oldest: (image) => [timeOf(image)],
    Name: (image) => [image.name],
  },
  filters: {
    "All images": () => true,
    "To review": (image) => !image.reviewed,
    Reviewed: (image) => image.reviewed,
    "To settle": (image) => Boolean(image.to_settle),
    ...(MODEL.trains ? { Yardstick: (image) => Boolean(image.yardstick) } : {}),
    "Lacks a class": (image) => Boolean(image.unknown?.length),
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
startReadings();
startConflicts();
startImageActions();
startUploads();
startClasses();
startStatus();
fetchSuggestions().then(followServer);
followModels();
followClinic();
