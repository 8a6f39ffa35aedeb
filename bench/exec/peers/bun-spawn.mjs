export function start(argv) {
  const child = Bun.spawn(argv, { stdin: "ignore", stdout: "pipe", stderr: "pipe" });
  const texts = Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { result: texts.then(([output, errors]) => output.length + errors.length) };
}
