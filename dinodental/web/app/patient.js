// The patient code. It is no part of a reading, so it needs no name, is not undone, and leaves the signature on.
import { changeDraft } from "web/app/drafts.js";
import { request } from "web/app/server.js";
import { element, input } from "web/dom.js";
import { arrange } from "web/navigation.js";
import { openImage, openReview, state, update, watch } from "web/store.js";
import { nameKey } from "web/words.js";

/** The other images' codes, each patient once, by their `nameKey`. */
function knownCodes() {
  const others = [...state.images.values()].filter((image) => image.patient && image.id !== state.id);
  return new Map(others.map(({ patient }) => [nameKey(patient), patient]));
}

/** @param {string} patient */
function setPatient(patient) {
  const review = openReview();
  if (review && patient !== review.patient) changeDraft({ mine: { ...review, patient } });
}

/** Only the server can tell which code a DICOM's patient id has. If it is away, the page says so already. */
async function searchById() {
  const { search } = state.query;
  if (!search || ![...state.images.values()].some((image) => image.header_code)) return;
  const answer = await request("POST", "patients", { patient: search }).catch(() => null);
  if (!answer || search !== state.query.search) return;
  update({ searchedCode: { search, code: answer.content.code } });
  arrange();
}

export function startPatient() {
  watch(() => [state.query.search], searchById);
  const field = input("patient");
  field.oninput = () => setPatient(field.value.trim()); // each letter is saved, so none can go to another image
  field.onchange = () => setPatient(knownCodes().get(nameKey(field.value)) ?? field.value.trim());
  field.onfocus = () =>
    element("patients").replaceChildren(...[...knownCodes().values()].map((code) => new Option(code)));
  watch(
    () => [state.id, openReview()?.patient],
    () => {
      const patient = openReview()?.patient;
      field.placeholder = openImage()?.header_code ? `From DICOM: ${openImage()?.header_code}` : "Patient code";
      field.readOnly = patient === undefined; // a disabled field would lose the keys
      if (field.value.trim() !== patient) field.value = patient ?? "";
    },
  );
}
