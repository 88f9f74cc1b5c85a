// A job's output as it is written.

import { h } from "../../lib/dom.js";
import { SECOND } from "../../lib/time.js";
import { jobPath, stream } from "../api.js";

const TAIL_BYTES = 64 * 1024;
const MOST_CHARACTERS = 200_000;
const RETRY_AFTER = 2 * SECOND;
// Colours and cursor movements mean nothing here.
const TERMINAL_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))/g;

export class Log {
  element = h("pre.log", { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Output" });
  #reading = new AbortController();
  #length = 0;

  constructor(job, signal) {
    Object.assign(this, { job, signal });
  }

  /** Shows one task's output from now on, in place of any other's. */
  async follow(task) {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.signal, this.#reading.signal]);
    while (!signal.aborted) {
      try {
        return await this.#read(task, signal);
      } catch (error) {
        if (error.isFinal) return this.#clear(error.message);
        await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
      }
    }
  }

  async #read(task, signal) {
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    this.#clear("No output yet.");
    for await (const chunks of stream(jobPath(this.job, "/logs"), { task, follow: true, tail: TAIL_BYTES }, signal)) {
      const { scrollHeight, scrollTop, clientHeight } = this.element;
      for (const chunk of chunks) {
        const bytes = Uint8Array.from(atob(chunk.data), (letter) => letter.charCodeAt(0));
        this.#append(chunk.stream, decoders[chunk.stream].decode(bytes, { stream: true }));
      }
      if (scrollHeight - scrollTop - clientHeight < 24) this.element.scrollTop = this.element.scrollHeight;
    }
    this.element.dataset.empty = "It wrote nothing.";
  }

  #clear(placeholder) {
    this.element.replaceChildren();
    this.element.dataset.empty = placeholder;
    this.#length = 0;
  }

  #append(source, text) {
    const last = this.element.lastChild;
    const open = last?.className === source && !last.textContent.endsWith("\n") ? this.#remove(last) : "";
    // A progress bar draws over its own line after each carriage return.
    const lines = (open + text).replace(TERMINAL_CODES, "").split(/\r*\n/);
    const shown = lines
      .map((line) => line.slice(line.slice(0, -1).lastIndexOf("\r") + 1))
      .join("\n")
      .slice(-MOST_CHARACTERS);
    const cut = shown.lastIndexOf("\n") + 1;
    this.element.append(
      ...[shown.slice(0, cut), shown.slice(cut)].filter(Boolean).map((part) => h(`span.${source}`, part)),
    );
    this.#length += shown.length;
    while (this.#length > MOST_CHARACTERS) this.#remove(this.element.firstChild);
  }

  #remove(span) {
    span.remove();
    this.#length -= span.textContent.length;
    return span.textContent;
  }
}
