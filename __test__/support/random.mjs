/** Returns a function that gives the same numbers from 0 up to its argument on every run. */
export function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}
