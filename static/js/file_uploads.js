// Uploads what was dropped or chosen on the files page. Each batch has a row with its progress.
import { encoded, send, sizeInWords } from "./file_requests.js";
import { _, formatNumber, ngettext, pgettext } from "./i18n.js";

const routes = document.getElementById("console").dataset.routes;
const AT_ONCE = 3;
// A browser sends a whole file before it shows a refusal, so the site is first asked about a larger one.
const CHECKED_FROM_BYTES = 256 * 1024;
const FAILURES_SHOWN = 20;
const DONE_SHOWN_MS = 8000;

const running = new Set();
// Batches take turns, so that they leave the browser some connections for browsing.
let lastBatch = Promise.resolve();
let lastQuestion = Promise.resolve();
addEventListener("beforeunload", (event) => running.size && event.preventDefault());

// An item has `parts`, which are its path below the folder. It has a `file`, or else is an empty folder,
// or has the `problem` that kept the browser from reading it.
export const chosenItems = (files) => [...files].map((file) => ({ file, parts: (file.webkitRelativePath || file.name).split("/") }));

// Call this during the drop event, after which the browser empties the list.
export async function droppedItems(transfer) {
  const dropped = [...transfer.items].filter((item) => item.kind === "file");
  const lists = dropped.map((item) => (item.webkitGetAsEntry() ? itemsUnder(item.webkitGetAsEntry(), []) : chosenItems([item.getAsFile()])));
  return (await Promise.all(lists)).flat();
}

async function itemsUnder(entry, above) {
  const parts = [...above, entry.name];
  try {
    if (entry.isFile) return [{ parts, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
    const reader = entry.createReader();
    const children = [];
    for (let more; (more = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) children.push(...more);
    return children.length ? (await Promise.all(children.map((child) => itemsUnder(child, parts)))).flat() : [{ parts }];
  } catch {
    return [{ parts, problem: _("The browser cannot read it.") }];
  }
}

class Batch {
  #stop = new AbortController();
  #row = document.getElementById("upload").content.firstElementChild.cloneNode(true);
  #sending = new Map();
  #failures = [];
  #counts = { bytes: 0, saved: 0, skipped: 0 };
  // This is the answer for all names that are taken, once the person has given one.
  #standingAnswer = null;

  constructor(folder, items, onSaved) {
    Object.assign(this, { folder, items, onSaved });
    this.files = items.filter((item) => item.file).length;
    this.bytes = items.reduce((sum, item) => sum + (item.file?.size ?? 0), 0);
    const tops = new Set(items.map((item) => item.parts[0]));
    const [first] = tops;
    this.#part("[data-title]").textContent = tops.size > 1 ? _("%(names)s and %(more)s more", { names: first, more: formatNumber(tops.size - 1) }) : first;
    this.#part("[data-status]").textContent = _("Waiting…");
    this.#part("button").onclick = () => (running.has(this) ? this.stop(pgettext("upload", "Cancelled.")) : this.#row.remove());
    document.getElementById("uploads").append(this.#row);
    running.add(this);
  }

  stop(reason) {
    this.#stop.abort(reason);
    this.#finish();
  }

  async run() {
    this.began = Date.now();
    const queue = this.items.values();
    const work = async () => {
      for (const item of queue) if (!this.#stop.signal.aborted) await this.#save(item);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
    this.#finish();
  }

  #part(selector) {
    return this.#row.querySelector(selector);
  }

  async #save(item) {
    const path = [this.folder.replace(/\/$/, ""), ...item.parts.map(encoded)].join("/");
    try {
      if (item.problem) throw new Error(item.problem);
      if (item.file) this.#counts[await this.#saveFile(item, path)] += 1;
      else await send("POST", `${routes}/folder?path=${path}`, { signal: this.#stop.signal });
      this.onSaved();
    } catch (error) {
      if (this.#stop.signal.aborted) return;
      this.#failures.push(`${item.parts.join("/")}: ${error.message}`);
      // The rest would fail in the same way, and each might take long to do so.
      if (error.status >= 500 && this.items.length > 1) this.stop(pgettext("upload", "Stopped."));
    }
    this.#sending.delete(item);
    this.#counts.bytes += item.file?.size ?? 0;
    this.#showProgress();
  }

  async #saveFile(item, path, replace = this.#standingAnswer === "replace") {
    const { signal } = this.#stop;
    const address = `${routes}/upload?path=${path}${replace ? "&replace" : ""}`;
    const onProgress = (sent) => {
      this.#sending.set(item, sent);
      this.#showProgress();
    };
    try {
      if (item.file.size >= CHECKED_FROM_BYTES) await send("PUT", `${address}&check&size=${item.file.size}`, { signal });
      await send("PUT", address, { body: item.file, signal, onProgress });
      return "saved";
    } catch (error) {
      if (error.code !== "name_taken") throw error;
      onProgress(0);
      const answer = await (lastQuestion = lastQuestion.then(() => this.#askToReplace(item)));
      return answer === "replace" ? this.#saveFile(item, path, true) : "skipped";
    }
  }

  async #askToReplace(item) {
    if (this.#standingAnswer || this.#stop.signal.aborted) return this.#standingAnswer;
    const dialog = document.getElementById("replace-dialog");
    const rest = document.getElementById("replace-rest");
    document.getElementById("replace-text").textContent = _("“%(name)s” already exists. Replace it?", { name: item.parts.join("/") });
    rest.hidden = this.files === 1;
    rest.control.checked = false;
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (rest.control.checked && dialog.returnValue) this.#standingAnswer = dialog.returnValue;
    return dialog.returnValue;
  }

  #showProgress() {
    if (!running.has(this)) return;
    const sent = [...this.#sending.values()].reduce((sum, bytes) => sum + bytes, this.#counts.bytes);
    const seconds = (Date.now() - this.began) / 1000;
    const done = formatNumber(this.#counts.saved + this.#counts.skipped);
    const facts = [
      _("%(sent)s of %(size)s", { sent: sizeInWords(sent), size: sizeInWords(this.bytes) }),
      this.files > 1 && ngettext("%(done)s of %(num)s file", "%(done)s of %(num)s files", this.files, { done }),
      sent === this.bytes ? _("saving…") : seconds > 2 && `${sizeInWords(Math.round(sent / seconds))}/s`,
    ];
    this.#part("progress").value = this.bytes ? sent / this.bytes : 0;
    this.#part("[data-status]").textContent = facts.filter(Boolean).join(" · ");
  }

  #outcome(all) {
    if (this.files <= 1) return all ? _("Uploaded.") : _("Not uploaded.");
    if (all) return ngettext("Uploaded %(num)s file.", "Uploaded %(num)s files.", this.files);
    return ngettext("Uploaded %(saved)s of %(num)s file.", "Uploaded %(saved)s of %(num)s files.", this.files, { saved: formatNumber(this.#counts.saved) });
  }

  #finish() {
    if (!running.delete(this)) return;
    const { saved, skipped } = this.#counts;
    const { reason } = this.#stop.signal;
    const more = this.#failures.length - FAILURES_SHOWN;
    const all = saved === this.files && !this.#failures.length;
    const skips = skipped && ngettext("Skipped %(num)s that already existed.", "Skipped %(num)s that already existed.", skipped);
    const unlisted = more > 0 ? [_("And %(more)s more.", { more: formatNumber(more) })] : [];
    const status = Object.assign(this.#part("[data-status]"), { role: "status" });
    status.classList.remove("text-truncate");
    status.textContent = [reason, this.#outcome(all), skips].filter(Boolean).join(" ");
    this.#part("[data-failures]").textContent = [...this.#failures.slice(0, FAILURES_SHOWN), ...unlisted].join("\n");
    this.#part("[data-failures]").hidden = !this.#failures.length;
    this.#part("progress").remove();
    this.#part("button").textContent = _("Dismiss");
    if (all) setTimeout(() => this.#row.remove(), DONE_SHOWN_MS);
  }
}

// Uploads the items into the folder, whose path is percent-encoded. Calls `onSaved` after each one.
export function upload(folder, items, onSaved) {
  if (!items.length) return;
  const batch = new Batch(folder, items, onSaved);
  lastBatch = lastBatch.then(() => batch.run());
}

export function stopUploads(reason) {
  for (const batch of running) batch.stop(reason);
}
