// Moves files through RDP's clipboard: they are offered on one side, and pasted or saved on the other.
import { _, ngettext } from "../i18n.js";
import { keepDesktopsCopy, keepForNextPaste } from "./clipboard.js";
import { addNote } from "./notes.js";

const screen = document.getElementById("screen");
const picker = document.getElementById("rdp-files");
// IronRDP silently leaves out whatever is past these limits.
const MOST_FILES = 1000;
const LONGEST_PATH = 259;
const STALLED_MS = 30000;

let transfers = null;
// These are the note for the files that the desktop has copied, and the upload that is on offer.
let copiedNote, upload;
// Each download that is under way has a function here, which takes the bytes received so far.
const downloads = new Map();

const totalBytes = (files) => files.reduce((sum, file) => sum + file.size, 0);
const titleOf = (files) => (files.length === 1 ? files[0].name : ngettext("%(num)s file", "%(num)s files", files.length));
const percentOf = (done) => ({ percent: Math.floor(100 * done) });
const sending = (done) => ({ text: _("Sending… %(percent)s%%", percentOf(done)), done });
const downloading = (done) => ({ text: _("Downloading… %(percent)s%%", percentOf(done)), done });

export function attach(provider, session) {
  transfers = provider;
  transfers.setSession(session);
  listen();
}

export function detach() {
  transfers.dispose();
  transfers = null;
  copiedNote?.remove();
  upload?.note.update({ text: _("The connection was lost before all of it was sent. Send it again.") });
  upload = null;
}

function listen() {
  transfers.on("files-available", offerDownload);
  transfers.on("download-progress", (state) => downloads.get(state.transferId)?.(state.bytesTransferred));
  transfers.on("upload-progress", (state) => {
    keepForNextPaste(false);
    if (!upload) return;
    upload.sent.set(state.fileIndex, Math.min(state.bytesTransferred, state.totalBytes));
    const sent = [...upload.sent.values()].reduce((sum, bytes) => sum + bytes);
    upload.note.update(sent < upload.total ? sending(sent / upload.total) : { text: _("Sent.") });
    if (sent === upload.total) upload = null;
  });
  transfers.on("error", (error) => error.direction === "upload" && addNote(error.fileName ?? _("Files"), { text: _("It could not be sent: %(error)s", { error: error.message }) }));
}

function offerDownload(entries) {
  keepDesktopsCopy();
  copiedNote?.remove();
  // A browser cannot save folders, so the files in them are saved side by side.
  const files = entries.map((entry, index) => ({ ...entry, index })).filter((entry) => !entry.isDirectory);
  if (!files.length) return;
  const note = addNote(titleOf(files), { text: _("Copied in the desktop."), action: [_("Download"), () => download(files, note)] });
  copiedNote = note;
}

async function download(files, note) {
  copiedNote = null;
  let before = 0;
  for (const file of files) {
    try {
      save(file.name, await receive(file, (bytes) => note.update(downloading((before + bytes) / (totalBytes(files) || 1)))));
    } catch (error) {
      const cause = transfers ? error.message : _("The connection was lost.");
      return note.update({ text: _("%(name)s was not saved. %(cause)s", { name: file.name, cause }) });
    }
    before += file.size;
  }
  note.update({ text: _("Downloaded.") });
}

function receive(file, onProgress) {
  const { transferId, completion } = transfers.downloadFile(file, file.index);
  let stalled;
  return new Promise((resolve, reject) => {
    downloads.set(transferId, (bytes) => {
      clearTimeout(stalled);
      stalled = setTimeout(() => reject(new Error(_("The desktop stopped sending it."))), STALLED_MS);
      onProgress(bytes);
    });
    downloads.get(transferId)(0);
    completion.then(resolve, reject);
  }).finally(() => downloads.delete(transferId));
}

function save(name, contents) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(contents), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), STALLED_MS);
}

function problemWith(entries) {
  if (downloads.size) return _("Wait for the download to end, then send it again.");
  if (entries.length >= MOST_FILES) return _("Send fewer than %(most)s files at once, or pack them into one archive.", { most: MOST_FILES });
  const tooLong = entries.find((entry) => [entry.path, entry.name].filter(Boolean).join("\\").length > LONGEST_PATH);
  return tooLong && _("The path of %(name)s is longer than Windows allows.", { name: tooLong.name });
}

function offerUpload(entries) {
  if (!entries.length) return;
  const title = titleOf(entries.filter((entry) => !entry.path));
  const problem = transfers ? problemWith(entries) : _("The desktop is not connected.");
  if (problem) return addNote(title, { text: _("Nothing was sent. %(problem)s", { problem }) });
  upload?.note.update({ text: _("Not sent, since you chose other files.") });
  copiedNote?.remove();
  // IronRDP refuses a new upload while an earlier one has not been pasted. Only this withdraws that one.
  transfers.dispose();
  listen();
  const note = addNote(title, { text: _("Ready. In the desktop, open a folder and press Ctrl+V.") });
  // The desktop never asks for the contents of empty files, so they have no progress to follow.
  upload = totalBytes(entries) ? { note, total: totalBytes(entries), sent: new Map() } : null;
  keepForNextPaste(true);
  // Failures are reported by the "error" event.
  transfers.uploadFiles(entries).completion.catch(() => {});
}

export function areMoving() {
  return downloads.size > 0 || Boolean(upload);
}

export function choose() {
  picker.click();
}

picker.addEventListener("change", () => {
  offerUpload([...picker.files]);
  picker.value = "";
});
// Without these, the browser would leave the page to show a dropped file.
screen.addEventListener("dragover", (event) => event.preventDefault());
screen.addEventListener("drop", async (event) => {
  event.preventDefault();
  if (transfers) offerUpload(await transfers.handleDrop(event));
});
