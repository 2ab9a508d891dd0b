// The files that a person chooses, or drops by themselves or in folders.
import { addCommand } from "web/commands.js";
import { input } from "web/dom.js";

/** @typedef {{name: string, file: () => Promise<File>}} Dropped `name` has the folders that it was dropped in. */

/** @param {File} file @returns {Dropped} */
const dropped = (file) => ({ name: file.name, file: async () => file });

/** A folder that cannot be listed counts as a file that cannot be read. @param {FileSystemEntry} entry @returns {Promise<Dropped[]>} */
async function filesIn(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile)
    return [{ name, file: () => new Promise((...ends) => /** @type {FileSystemFileEntry} */ (entry).file(...ends)) }];
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {Dropped[][]} */
  const found = [];
  try {
    for (;;) {
      /** @type {FileSystemEntry[]} */
      const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
      if (!children.length) return found.flat();
      for (const child of children) found.push(await filesIn(child));
    }
  } catch (error) {
    return [...found.flat(), { name, file: () => Promise.reject(error) }];
  }
}

/** @param {DataTransferItem} item */
function filesOf(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  if (entry?.isDirectory) return filesIn(entry);
  return file ? [dropped(file)] : [];
}

/** @param {(files: Dropped[]) => void} take */
export function listenForFiles(take) {
  const picker = input("files");
  for (const button of ["add", "choose"]) addCommand({ button, run: () => picker.click() });
  picker.onchange = () => {
    take([...(picker.files ?? [])].map(dropped));
    picker.value = "";
  };
  const hasFiles = (/** @type {DragEvent} */ event) => Boolean(event.dataTransfer?.types.includes("Files"));
  document.ondragover = (event) => {
    if (document.body.classList.toggle("dropping", hasFiles(event))) event.preventDefault();
  };
  document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("dropping");
  document.ondrop = async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    take((await Promise.all([...(event.dataTransfer?.items ?? [])].map(filesOf))).flat());
  };
}
