// Sends requests to the routes that move files, and words their sizes.
import { _, formatNumber, ngettext } from "./i18n.js";

const UNITS = ["KiB", "MiB", "GiB", "TiB"];

// The site refused a request, or could not be reached. `code` tells some kinds apart.
export class Problem extends Error {
  constructor({ detail, code, status }) {
    super(detail);
    Object.assign(this, { detail, code, status });
  }
}

// Resolves to the answer's JSON. It uses XMLHttpRequest, because fetch reports no progress of an upload.
export function send(method, address, { body, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    const fail = (detail) => reject(new Problem({ detail, code: "site_lost", status: 503 }));
    request.open(method, address);
    request.responseType = "json";
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    request.onabort = () => reject(signal?.reason ?? new Problem({ detail: _("The browser stopped the request.") }));
    request.onerror = () => fail(body ? _("The connection was lost, or the file could not be read.") : _("The connection to the site was lost."));
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else if (request.response?.detail) reject(new Problem(request.response));
      else fail(request.status === 413 ? _("A proxy in front of the site refuses a file of this size.") : _("The site is not answering."));
    };
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

export function sizeInWords(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), UNITS.length);
  if (power === 0) return ngettext("%(num)s byte", "%(num)s bytes", bytes);
  const amount = bytes / 1024 ** power;
  return `${formatNumber(amount, amount < 100 ? 1 : 0)} ${UNITS[power - 1]}`;
}

// Percent-encodes a name. A file system can hold half of a surrogate pair, which cannot be encoded.
export const encoded = (name) => encodeURIComponent(name.toWellFormed());
