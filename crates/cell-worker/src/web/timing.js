/** `performance`, intervals and microtasks. @param {WebSupport} support */
({ operate, setTimeout, clearTimeout }) => {
  const clock = () => Number(operate("now", ""));
  const origin = clock();

  /** @type {(callback: (...values: unknown[]) => void, delay?: unknown, ...values: unknown[]) => number} */
  function setInterval(callback, delay, ...values) {
    if (typeof callback !== "function") throw new TypeError("setInterval expects a function as its first argument");
    function tick() {
      // The next round is set first, so that the callback can clear it.
      setTimeout(tick, delay, id);
      callback(...values);
    }
    const id = setTimeout(tick, delay);
    return id;
  }

  return {
    performance: { now: () => clock() - origin, timeOrigin: Date.now() },
    setInterval,
    clearInterval: clearTimeout,
    queueMicrotask: (/** @type {() => void} */ callback) => void Promise.resolve().then(() => callback()),
  };
};
