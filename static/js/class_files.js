// Sends the forms with which a teacher hands a file out and collects a folder. The page's own
// refresh then shows each student's result.
import { encoded, send } from "./file_requests.js";

let sending = null;
addEventListener("beforeunload", (event) => sending && event.preventDefault());

const SENDERS = {
  async "hand-out"(address, form, signal) {
    const [file] = form.elements.file.files;
    const bar = form.querySelector("progress");
    address += `&name=${encoded(file.name)}`;
    await send("PUT", `${address}&check&size=${file.size}`, { signal });
    Object.assign(bar, { hidden: false, value: 0 });
    await send("PUT", address, { body: file, signal, onProgress: (sent) => (bar.value = sent / (file.size || 1)) });
    form.elements.file.value = "";
    document.getElementById("collect-folder").value = form.elements.folder.value;
  },
  async collect(address, form, signal) {
    await send("POST", `${address}&check`, { signal });
    // Only a form makes the browser save the answer to a POST as it arrives.
    const download = Object.assign(document.createElement("form"), { method: "post", action: address, hidden: true });
    document.body.append(download);
    sending = null;
    download.submit();
  },
};

for (const [id, sender] of Object.entries(SENDERS)) {
  const dialog = document.getElementById(id);
  const form = dialog.querySelector("form");
  const problem = form.querySelector("[role=alert]");
  form.querySelector("[data-closes]").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => {
    sending?.abort();
    problem.textContent = "";
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (sending) return;
    const { signal } = (sending = new AbortController());
    const button = form.querySelector(".btn-primary");
    [button.disabled, problem.textContent] = [true, ""];
    try {
      await sender(`${dialog.dataset.route}?folder=${encoded(form.elements.folder.value)}`, form, signal);
      dialog.close();
    } catch (error) {
      if (!signal.aborted) problem.textContent = error.message;
    }
    [sending, button.disabled, form.querySelector("progress").hidden] = [null, false, true];
  });
}

document.addEventListener("click", (event) => {
  const id = event.target.closest("[data-opens]")?.dataset.opens;
  if (id) document.getElementById(id).showModal();
});
