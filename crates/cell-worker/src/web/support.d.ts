/** What the prelude gives each file of this folder. The file returns the globals that it makes. */
interface WebSupport {
  /** Calls `operate` in web.rs. `undefined` means that the input is not valid. */
  operate(operation: string, input: string): string | undefined;
  /** Returns what another file of this folder makes. */
  // oxlint-disable-next-line no-explicit-any -- Each file makes other things, and none is a module that could be imported.
  use(file: string): any;
  /** Prints values as one line, as `text` does. */
  print(...values: unknown[]): void;
  toText(value: unknown): string;
  setTimeout(callback: () => void, delay: unknown, id?: number): number;
  clearTimeout(id: unknown): void;
}
