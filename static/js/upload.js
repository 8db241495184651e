// Sends a disk image in parts, so that a dropped connection costs one part and not the whole file.
import { _, formatNumber } from "./i18n.js";

const form = document.getElementById("upload");
const PART_BYTES = 8 * 2 ** 20;
const TRIES = 8;

// The server refused the upload, so trying again would not help.
class Refusal extends Error {}

function send(method, address, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, address);
    request.responseType = "json";
    request.setRequestHeader("X-CSRFToken", form.elements.csrf_token.value);
    if (body instanceof Blob) request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = (event) => onProgress?.(event.loaded);
    request.onerror = () => reject(new Error(_("The connection was lost. Upload the file again.")));
    request.onload = () => {
      if (request.response?.address) resolve(request.response);
      else if (request.status >= 500) reject(new Error(_("The server is not answering. Try again later.")));
      else if (request.status === 413) reject(new Refusal(_("A proxy refuses parts of 8 MiB. Raise its limit.")));
      else reject(new Refusal(request.response?.error ?? _("The upload was stopped. Reload the page.")));
    };
    request.send(body);
  });
}

async function withRetries(attempt, onWait) {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Refusal || tries === TRIES) throw error;
      onWait();
      await new Promise((resolve) => setTimeout(resolve, 500 * 2 ** tries));
    }
  }
}

async function upload(file, about) {
  const bar = form.querySelector("progress");
  const status = document.getElementById("upload-status");
  const mib = (bytes) => formatNumber(Math.ceil(bytes / 2 ** 20));
  const show = (sent) => {
    bar.value = sent / file.size;
    status.textContent = _("%(sent)s of %(size)s MiB sent. Keep this page open.", { sent: mib(sent), size: mib(file.size) });
  };
  // Sending the same file again after a failure must begin a new upload, and is not a repeat.
  about.delete("form_id");
  about.set("name", file.name);
  about.set("size", file.size);
  let { address, received } = await send("POST", form.action, about);
  while (received < file.size) {
    const from = received;
    const part = file.slice(from, from + PART_BYTES);
    show(from);
    ({ received } = await withRetries(
      () => send("PUT", `${address}?offset=${from}`, part, (loaded) => show(from + loaded)),
      () => (status.textContent = _("The connection dropped. Trying again…")),
    ));
  }
}

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = document.getElementById("image");
  const problem = document.getElementById("upload-error");
  const about = new FormData(form);
  const warnBeforeLeaving = (leaving) => leaving.preventDefault();
  const setBusy = (busy) => {
    for (const part of form.querySelectorAll("fieldset, button")) part.disabled = busy;
    document.getElementById("upload-progress").hidden = !busy;
    (busy ? addEventListener : removeEventListener)("beforeunload", warnBeforeLeaving);
  };
  problem.textContent = "";
  setBusy(true);
  try {
    await upload(input.files[0], about);
    setBusy(false);
    location.reload();
  } catch (error) {
    setBusy(false);
    problem.textContent = error.message;
  }
});
