const interval = 1000;
/** With the interval, this reports a node that hangs within two seconds. */
const slowAfter = 750;

/** Runs one poll at a time, each second and on request, while the tab is in view. */
export class Poller {
  #work;
  #timer = 0;
  #running = false;
  #requested = false;

  /**
   * @param {object} work
   * @param {(outdated: () => boolean) => Promise<void>} work.poll Outdated says that another poll was requested since this one began.
   * @param {() => void} work.slow
   * @param {(error: unknown) => void} work.failed
   */
  constructor(work) {
    this.#work = work;
    document.addEventListener("visibilitychange", () => this.request());
  }

  request() {
    this.#requested = true;
    if (!this.#running) void this.#run();
  }

  async #run() {
    this.#running = true;
    clearTimeout(this.#timer);
    while (this.#requested) {
      this.#requested = false;
      const watchdog = setTimeout(this.#work.slow, slowAfter);
      await this.#work.poll(() => this.#requested).catch((error) => this.#requested || this.#work.failed(error));
      clearTimeout(watchdog);
    }
    this.#running = false;
    if (!document.hidden) this.#timer = setTimeout(() => this.request(), interval);
  }
}
