/** Follows `path` into a value of unknown shape. */
export function dig(value: unknown, ...path: string[]): unknown {
  return path.reduce(
    (inner, key) => (inner === undefined || inner === null ? undefined : Reflect.get(Object(inner), key)),
    value,
  );
}
