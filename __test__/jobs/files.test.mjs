import assert from "node:assert/strict";
import { linkSync, readFileSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { counts, exported, jobsTest, numbers } from "../support/jobs.mjs";
import { seeded } from "../support/random.mjs";

const OURS = "job_id,item_id,row_index,source_id,status,attempt_count,last_error,result_json,reported_at,completed_at";
const column = async (jobs, job, key) => (await jobs.items(job.jobId)).map((item) => item[key]);

jobsTest("a job is run, stored and exported", async ({ run, jobs, folder }) => {
  const worker = ({ row }) => (row.id === "b" ? Promise.reject(new Error("no luck")) : { n: row.note.length });
  const job = await run('id,note\na,"x, ""y""\nz"\nb, plain \n', { idColumn: "id", worker });
  assert.match(job.jobId, /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
  assert.equal(job.outputCsvPath, join(folder, `in.agent-job-${job.jobId.slice(0, 8)}.csv`));
  assert.deepEqual([counts(job), job.totalItems, job.jobError], [["completed", 1, 1, 0, 0], 2, null]);
  assert.deepEqual(job.failedItemErrors, [{ itemId: "b", sourceId: "b", lastError: "no luck" }]);
  assert.equal(
    exported(job),
    `id,note,${OURS}\na,"x, ""y""\nz",JOB,a,0,a,completed,1,,"{""n"":8}",TIME,TIME\nb, plain ,JOB,b,1,b,failed,1,no luck,,,TIME\n`,
  );
  assert.deepEqual([await jobs.get(job.jobId), await jobs.list()], [job, [job]]);
  assert.deepEqual(await column(jobs, job, "result"), [{ n: 8 }, null]);
  assert.equal((await jobs.items(job.jobId, { offset: 1, limit: 1 }))[0].itemId, "b");
  await assert.rejects(jobs.get("other"), { code: "not_found" });
});

jobsTest("no rows make a completed, empty job", async ({ run }) => {
  const job = await run("a,b\n,\n");
  assert.deepEqual([counts(job), job.failedItemErrors], [["completed", 0, 0, 0, 0], null]);
  assert.equal(exported(job), `a,b,${OURS}\n`);
});

jobsTest("what is not sound is refused before any worker starts", async ({ run, jobs, folder }) => {
  let started = 0;
  for (const [content, error, options] of [
    ["", /in\.csv: it has no header/],
    ["a,a\n1,2\n", /"a" could be column 1 or column 2.*The second is "a_2"/, { instruction: "{A}" }],
    ["a,b,a\n1,2,3\n", /"a" could be column 1 or column 3/, { idColumn: "a" }],
    ["a\n1\n", /"klingon" is not a known encoding/, { encoding: "klingon" }],
    [Buffer.from("a\n\x81\n", "latin1"), /row 2 is not valid Shift_JIS/, { encoding: "shift_jis" }],
    [`a\n1${",".repeat(100_000)}\n`, /row 2 has over 16,384 columns/],
    ["a\n1\n", /instruction is over the limit of 1 MiB/, { instruction: "{a}".repeat(400_000) }],
    ["a,b\r\n1,2\r\n\r\n1,2,3\r\n", /row 4 has 3 values/],
    [`${numbers(20_000)}1,2\n`, /row 20002 has 2 values/],
    ['a,b\n1,"2\n3,4\n', /row 2 opens a quote/],
    ['a,b\n1,"2"3\n', /row 2 has text after a closing quote/],
    [Buffer.from("a,b\n1,2\ncafé,3\n", "latin1"), /row 3 is not valid UTF-8.*option encoding.*windows-1252/],
    ["PK\x03\x04\0\0", /not text/],
    ["a,b;c\n1,2;3\n", /',' or at ';'/],
    ["a,b\n1,2\n", /"c" matches no column. The columns are: a, b/, { idColumn: "c" }],
    ["name,b\n1,2\n", /\{nmae\} matches no column/, { instruction: "Greet {nmae}" }],
    ["name,phone\nAda,1\nname,age\nBo,3\n", /\{age\} matches no column/, { instruction: "{name} {age}" }],
    ["a\n1\n", /maxConcurrency must be 0 or more/, { maxConcurrency: NaN }],
    ["File list\n\npath\na\n", /could be a title or the header/],
    ["Who,,,Where,\nid,first,last,city,land\n1,A,B,C,D\n", /could be a title or the header/],
    ["name,\nA,note\nB,other\nC,more\n", /could be a title or the header/],
    ["full name\nSmith, John\nDoe, Jane\nRoe, Rick\n", /could be a title or the header/],
    ["prompt\nHello, world\nFoo, bar\n", /could be a title or the header/],
    ["price\n1\n", /matches no column/, { instruction: "{Price ($)}" }],
    ["Ab,aB\n1,2\n", /could be the column "Ab" or "aB"/, { instruction: "{ab}" }],
    ["a\n1\n", /blank/, { instruction: " " }],
    ["a\n1\n", /blank/, { csvPath: "" }],
    ["a\n1\n", /absent\.csv: it cannot be read/, { csvPath: join(folder, "absent.csv") }],
    ["a\n1\n", /schema is not valid/, { outputSchema: { type: "thing" } }],
  ]) {
    await assert.rejects(run(content, { worker: () => ({ n: ++started }), ...options }), error);
  }
  assert.deepEqual([started, await jobs.list()], [0, []]);
});

jobsTest("item ids are unique, and keep their source", async ({ run, jobs }) => {
  const job = await run("id,x\nfoo,1\nfoo-2,1\nfoo,1\n,1\nfoo,1\n", { idColumn: "id" });
  assert.deepEqual(await column(jobs, job, "itemId"), ["foo", "foo-2", "foo-3", "row-4", "foo-4"]);
  assert.deepEqual(await column(jobs, job, "sourceId"), ["foo", "foo-2", "foo", null, "foo"]);
  assert.deepEqual(await column(jobs, await run(numbers(2)), "itemId"), ["row-1", "row-2"]);
});

jobsTest("placeholders are filled once, and other braces stay", async ({ run, jobs }) => {
  const instruction = '{file path} { B } {{b}} {"a":{"b":1}} {}';
  const job = await run("File Path,b\n{b},{{x}}\n", { instruction, worker: (task) => ({ text: task.instruction }) });
  assert.deepEqual(await column(jobs, job, "result"), [{ text: '{b} {{x}} {b} {"a":{"b":1}} {}' }]);
});

jobsTest("a file as people save it gives the clean file's rows", async ({ run, jobs }) => {
  const clean = 'id,price,name\n007,"1,50",Zoë\n8,2,Bo\n';
  const semicolons = "id;price;name\n007;1,50;Zoë\n8;2;Bo\n";
  const rows = [
    { id: "007", price: "1,50", name: "Zoë" },
    { id: "8", price: "2", name: "Bo" },
  ];
  for (const content of [
    clean,
    semicolons,
    semicolons.replaceAll(";", "\t"),
    clean.replaceAll("\n", "\r\n"),
    clean.replaceAll("\n", "\r"),
    clean.trimEnd(),
    `\uFEFF${clean}`,
    Buffer.from(`\uFEFF${clean}`, "utf16le"),
    Buffer.from(`\uFEFF${clean}`, "utf16le").swap16(),
    `sep=;\r\n${semicolons}`,
    `\n${clean.replaceAll("\n", "\n\n,,\n")}`,
    clean.replaceAll("\n", ",,\n"),
    `Price list\n${clean}`,
    `# Exported: today\n# Source: shop\n${clean}`,
    ["```csv\n", clean, "```\n"].join(""),
    `Price list,,\n,,\n${clean}`,
    `Prices, 2026\n\n${semicolons}`,
    clean.replace("id,price", " id , price"),
    semicolons.replaceAll(";", "|"),
    '"id", "price", "name"\n"007", "1,50" , "Zoë"\n "8","2",\t"Bo" \n',
    'Price list\n\n"id"; "price"; "name"\n"007"; "1,50"; "Zoë"\n8;2;Bo\n',
    "| id  | price | name |\n|-----|------:|:--|\n| 007 | 1,50  | Zoë  |\n| 8   | 2     | Bo   |\n",
  ]) {
    for (const options of [{}, { idColumn: " ID ", instruction: "{Name}" }]) {
      assert.deepEqual(await column(jobs, await run(content, options), "row"), rows, JSON.stringify(`${content}`));
    }
  }
});

jobsTest("a file of one column is read as one", async ({ run, jobs }) => {
  for (const [content, instruction] of [
    ["path\na b\nc\n", "Do it"],
    ["path\n\na b\nc\n", "Do it"],
    ["# Exported: today\npath\na b\nc\n", "Do it"],
    ["File list\n\npath\na b\nc\n", "Read {path}"],
  ]) {
    assert.deepEqual(await column(jobs, await run(content, { instruction }), "row"), [{ path: "a b" }, { path: "c" }]);
  }
});

jobsTest("a header whose first name is blank is no title", async ({ run, jobs }) => {
  const rows = await column(jobs, await run(",score\nAl,good\nBo,bad\nCy,fair\n"), "row");
  assert.deepEqual([rows.length, rows[0]], [3, { column_1: "Al", score: "good" }]);
});

jobsTest("any quoted values come back exactly", async ({ run, jobs }) => {
  const random = seeded(14);
  const pieces = ["a", "é", "0", " ", ",", ";", "\t", '"', "\n", "\r\n", "{a}"];
  const value = () => Array.from({ length: random(5) }, () => pieces[random(pieces.length)]).join("");
  for (let round = 0; round < 100; round++) {
    const separator = ",;\t"[random(3)];
    const rows = Array.from({ length: 1 + random(4) }, () => ({ a: `x${value()}`, b: value() }));
    const line = (row) => [row.a, row.b].map((cell) => `"${cell.replaceAll('"', '""')}"`).join(separator);
    const job = await run([`a${separator}b`, ...rows.map(line)].join("\n"));
    assert.deepEqual(await column(jobs, job, "row"), rows);
  }
});

jobsTest("the export keeps the separator, unique headers, and formulas as text", async ({ run }) => {
  const cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "-3", "-1,50", "+4e2", "-"];
  const job = await run(`Status;x\n${cells.map((cell) => `${cell};1\n`).join("")}`, { worker: () => ({}) });
  const [header, ...lines] = exported(job).trimEnd().split("\n");
  assert.equal(header, `Status;x;${OURS.replaceAll(",", ";").replace("status", "status_2")}`);
  assert.deepEqual(
    lines.map((line) => line.split(";")[0]),
    cells.map((cell, index) => (index < 4 ? `'${cell}` : cell)),
  );
});

jobsTest("the export replaces an earlier one, and never the input", async ({ run, folder, csvPath, path }) => {
  const outputCsvPath = join(folder, "new/deep/out.csv");
  await run(numbers(5), { outputCsvPath });
  assert.equal(exported(await run(numbers(1), { outputCsvPath })).split("\n").length, 3);
  assert.deepEqual(readdirSync(join(folder, "new/deep")), ["out.csv"]);
  symlinkSync(csvPath, join(folder, "soft"));
  linkSync(csvPath, join(folder, "hard"));
  for (const target of [csvPath, folder, join(folder, "soft"), join(folder, "hard"), path, `${path}-wal`]) {
    await assert.rejects(run(numbers(1), { outputCsvPath: target }), /output cannot go/);
  }
  assert.equal(readFileSync(csvPath, "utf8"), numbers(1));
});

jobsTest("a schema that no result could fit is refused before any row runs", async ({ run, jobs }) => {
  await assert.rejects(run(numbers(1), { outputSchema: { type: "string" } }), /cannot have the type "string"/);
  assert.deepEqual(await jobs.list(), []);
});

jobsTest("after a write error the results can be exported again", async ({ run, jobs, folder }) => {
  writeFileSync(join(folder, "out"), "");
  const job = await run(numbers(2), { outputCsvPath: join(folder, "out/a.csv") });
  assert.match(job.jobError, /could not be written to .*a\.csv/);
  rmSync(join(folder, "out"));
  assert.equal(await jobs.exportCsv(job.jobId), job.outputCsvPath);
  assert.equal(exported(job).match(/,completed,/g).length, 2);
  assert.equal((await jobs.get(job.jobId)).jobError, null);
});

jobsTest("a later export leaves the reason why a job stopped", async ({ run, jobs, folder }) => {
  writeFileSync(join(folder, "out"), "");
  const worker = ({ stop }) => (stop(), {});
  const job = await run(numbers(2), { worker, maxConcurrency: 1, outputCsvPath: join(folder, "out/a.csv") });
  assert.match(job.jobError, /stopped the job.* The export failed\./);
  await jobs.exportCsv(job.jobId, { outputCsvPath: join(folder, "b.csv") });
  assert.equal((await jobs.get(job.jobId)).jobError, job.jobError.split(" The export failed.")[0]);
});

jobsTest("every value gets a column with a name of its own", async ({ run, jobs }) => {
  for (const [content, rows, options] of [
    ["name|city\nA|Oslo, NO\n", [{ name: "A", city: "Oslo, NO" }]],
    [
      "name|city\nA|Oslo, NO\nB|Köln, DE\n",
      [
        { name: "A", city: "Oslo, NO" },
        { name: "B", city: "Köln, DE" },
      ],
    ],
    ["cmd\nls | wc\nps | sort\n", [{ cmd: "ls | wc" }, { cmd: "ps | sort" }]],
    [
      "shell command\nls | wc\nps | sort\nw | less\n",
      ["ls | wc", "ps | sort", "w | less"].map((it) => ({ "shell command": it })),
    ],
    ["name,\nA,note\n", [{ name: "A", column_2: "note" }], { instruction: "{name}" }],
    ["a|b\n--|--\n|2\n", [{ a: "", b: "2" }]],
    ["| a | b |\n|-|:-:|\n| x \\| y | |\n", [{ a: "x | y", b: "" }]],
    ["a,b\nx|y,1\n", [{ a: "x|y", b: "1" }]],
    ["name,x,\nA,1,note\n", [{ name: "A", x: "1", column_3: "note" }], { instruction: "{column_3}" }],
    [
      "name,x,,\nA,1\nB,2,late\n",
      [
        { name: "A", x: "1", column_3: "" },
        { name: "B", x: "2", column_3: "late" },
      ],
    ],
    ["x,y,x\n1,2,3\n", [{ x: "1", y: "2", x_2: "3" }], { instruction: "{y} {x_2}" }],
    ["x,x,x_2,,column_4\n1,2,3,4,5\n", [{ x: "1", x_3: "2", x_2: "3", column_4_2: "4", column_4: "5" }]],
    [
      'a,b\n1, "so" he said\n2, 5" disk\n',
      [
        { a: "1", b: ' "so" he said' },
        { a: "2", b: ' 5" disk' },
      ],
    ],
  ]) {
    assert.deepEqual(await column(jobs, await run(content, options), "row"), rows, content);
  }
});

jobsTest("an input from Excel is read, and its export has the mark that Excel needs", async ({ run }) => {
  const text = "name;city\r\nZoë;Köln\r\n";
  const utf16 = (content) => Buffer.from(content, "utf16le");
  for (const [content, encoding, start] of [
    [text, undefined, Buffer.from("name;city;job_id")],
    [`\uFEFF${text}`, undefined, Buffer.from("\uFEFFname;city;job_id")],
    [`\uFEFF${text}`, "windows-1252", Buffer.from("\uFEFFname;city;job_id")],
    [Buffer.from(text, "latin1"), "Windows-1252", Buffer.from("\uFEFFname;city;job_id")],
    [utf16(text), "utf-16le", Buffer.from("\uFEFFname;city;job_id")],
    [utf16(`\uFEFF${text}`), undefined, Buffer.from("\uFEFFname;city;job_id")],
    [utf16(`\uFEFF${text.replaceAll(";", "\t")}`), undefined, utf16("\uFEFFname\tcity\tjob_id")],
  ]) {
    const { outputCsvPath } = await run(content, { encoding, instruction: "{name}" });
    const bytes = readFileSync(outputCsvPath);
    assert.deepEqual(bytes.subarray(0, start.length), start);
    assert.match(bytes.toString(bytes[0] === 0xff ? "utf16le" : "utf8"), /\nZoë.Köln.[^]*""city"":""Köln""/);
    // It is known for an export in any of these forms.
    assert.equal((await run(content, { encoding, outputCsvPath })).jobError, null);
  }
});

jobsTest("an export never replaces a file of the user's", async ({ run, jobs, folder }) => {
  const outputCsvPath = join(folder, "mine.csv");
  const refusal = { code: "invalid_arguments", message: /mine\.csv, which is a file that is no export/ };
  let started = 0;
  const job = await run(numbers(1));
  for (const mine of ["a,b\n1,2\n", `The columns are:\nn,${OURS}\n`, exported(job).replace("\n", ",my notes\n")]) {
    writeFileSync(outputCsvPath, mine);
    await assert.rejects(run(numbers(1), { outputCsvPath, worker: () => ({ n: ++started }) }), refusal);
    await assert.rejects(jobs.exportCsv(job.jobId, { outputCsvPath }), refusal);
    assert.deepEqual([started, readFileSync(outputCsvPath, "utf8")], [0, mine]);
  }

  rmSync(outputCsvPath);
  const late = await run(numbers(1), { outputCsvPath, worker: () => (writeFileSync(outputCsvPath, "saved"), {}) });
  assert.match(late.jobError, /no export of a job/);
  await assert.rejects(jobs.resume(late.jobId, { worker: () => ({}) }), refusal);
  assert.equal(readFileSync(outputCsvPath, "utf8"), "saved");
});

jobsTest("an export keeps the links of the one that it replaces", async ({ run, folder }) => {
  const { outputCsvPath } = await run(numbers(1));
  linkSync(outputCsvPath, join(folder, "second name"));
  await run(numbers(3), { outputCsvPath });
  assert.equal(readFileSync(join(folder, "second name"), "utf8").split("\n").length, 5);
});
