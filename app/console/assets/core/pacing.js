export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Gives a function that runs `work`, never twice at once, and rests for `pause()` milliseconds after each time.
 * Calls that come meanwhile share the next run, so the last call is always followed by one.
 */
export function paced(work, pause = () => 250) {
  let next = null;
  let rested = Promise.resolve();
  function run() {
    next = null;
    const done = work();
    rested = Promise.allSettled([done]).then(() => sleep(pause()));
    return done;
  }
  return () => (next ??= rested.then(run));
}
