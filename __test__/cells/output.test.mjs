import assert from "node:assert/strict";
import { assertFailure, assertOutput, cellTest, failsTable, printsTable, texts } from "../support/cells.mjs";
import { latch } from "../support/processes.mjs";

const PNG = "data:image/png;base64,AAAA";
const image = (imageUrl, detail = "high") => ({ type: "input_image", imageUrl, detail });
const audio = (audioUrl) => ({ type: "input_audio", audioUrl });
const text = (text) => ({ type: "input_text", text });
const UNLIMITED = { maxOutputTokens: Infinity };

/** 16-bit mono at 24 kHz, with an odd-sized chunk before the samples. */
function wav(frames, declaredFrames = frames) {
  const header = Buffer.from("RIFF....WAVEfmt ....________________JUNK....__data....", "latin1");
  header.writeUInt32LE(16, 16);
  for (const [at, value] of [
    [20, 1],
    [22, 1],
    [32, 2],
    [34, 16],
  ])
    header.writeUInt16LE(value, at);
  for (const [at, value] of [
    [24, 24_000],
    [28, 48_000],
    [40, 1],
    [50, declaredFrames * 2],
  ])
    header.writeUInt32LE(value, at);
  return `data:audio/wav;base64,${Buffer.concat([header, Buffer.alloc(frames * 2)]).toString("base64")}`;
}

printsTable([
  [
    "text shows primitives as strings and objects as compact JSON",
    "for (const v of ['a', '', 1.5, true, null, undefined, 2n, Symbol('s'), { a: [1, 'x'] }]) text(v)",
    ["a", "", "1.5", "true", "null", "undefined", "2", "Symbol(s)", '{"a":[1,"x"]}'],
  ],
  ["text shows an error's name and message", "text(new TypeError('bad'))", ["TypeError: bad"]],
  ["text keeps any character, and mends a lone surrogate", "text('é汉😀\\0\\ud800')", ["é汉😀\0\ufffd"]],
  [
    "helper errors are plain strings and emit nothing",
    `const cycle = []; cycle.push(cycle);
     for (const use of [() => text(cycle), () => image(1), () => audio(1), () => notify(' '), () => store('k'),
       () => generatedImage({ image_url: 'data:x', output_hint: 1 })]) try { use() } catch (e) { text(typeof e) }`,
    Array(6).fill("string"),
  ],
]);

const REMOTE = "Tool call failed: remote image URLs are not supported in tool outputs. Pass a base64 data URI instead";
const NOT_DATA = (kind) => `Tool call failed: invalid ${kind} output. Pass a base64 data URI instead`;
const SHAPE =
  "image expects a non-empty image URL string, an object with image_url and optional detail, or a raw MCP image block";

failsTable([
  ["a cycle cannot be shown", "const o = {}; o.o = o; text(o)", /^Converting circular structure to JSON/],
  ["a getter's error has its own message", "image({ get image_url() { throw new Error('mine') } })", "mine"],
  ["an https image is refused", "image('HTTPS://example.invalid/a.png')", REMOTE],
  ["an http generated image is refused", "generatedImage({ image_url: 'http://example.invalid/a.png' })", REMOTE],
  ["a path is no image", "image('a.png')", NOT_DATA("image")],
  ["a path is no generated image", "generatedImage({ image_url: 'a.png' })", NOT_DATA("image")],
  ["https audio is refused", "audio('https://example.invalid/a.wav')", NOT_DATA("audio")],
  ["file audio is refused", "audio({ audio_url: 'file:///a.wav' })", NOT_DATA("audio")],
  ["a bad detail is refused", "image('data:x', 'huge')", "image detail must be one of: auto, low, high, original"],
  ["a whole MCP result is no image", "image({ content: [{ type: 'image', data: 'AA' }] })", SHAPE],
  ["an empty string is no image", "image('')", SHAPE],
  ["audio of the wrong shape says what it expects", "audio({})", /^audio expects .* audio_url/],
  ["another block type says what was expected", "image({ type: 'text', text: 'a' })", /of type "image", not "text"/],
  ["a block with no data says so", "audio({ type: 'audio' })", /with base64 data/],
  ["a detail must be a string", "image({ image_url: 'data:x', detail: 1 })", /detail must be a string/],
  ["a hint must be a string", "generatedImage({ image_url: 'data:x', output_hint: 1 })", /output_hint to be a string/],
  ["a blank notification is an error", "notify(' \\n')", /not blank/],
]);

for (const [name, source, expected] of [
  ["an image is a data URL", `image('${PNG}')`, [image(PNG)]],
  ["an image object has its detail", `image({ image_url: '${PNG}', detail: 'Low' })`, [image(PNG, "low")]],
  [
    "the second argument overrides the detail",
    "image({ image_url: 'DATA:x', detail: 'low' }, 'AUTO')",
    [image("DATA:x", "auto")],
  ],
  ["an MCP image becomes a data URL", "image({ type: 'image', data: 'AAAA', mimeType: 'image/png' })", [image(PNG)]],
  ["mime_type works too", "image({ type: 'image', data: 'AAAA', mime_type: 'image/png' })", [image(PNG)]],
  [
    "an MCP image has a default type",
    "image({ type: 'image', data: 'AA' })",
    [image("data:application/octet-stream;base64,AA")],
  ],
  [
    "an MCP image takes a good detail from _meta and ignores a bad one",
    `for (const d of ['original', 'huge']) image({ type: 'image', data: '${PNG}', _meta: { 'codex/imageDetail': d } })`,
    [image(PNG, "original"), image(PNG)],
  ],
  [
    "audio is a URL, an object or an MCP block, and what is not WAV is kept",
    "audio('data:a'); audio({ audio_url: 'data:b' }); audio({ type: 'audio', data: 'AA', mimeType: 'audio/wav' })",
    [audio("data:a"), audio("data:b"), audio("data:audio/wav;base64,AA")],
  ],
  [
    "a generated image is followed by its hint",
    `generatedImage({ image_url: '${PNG}', output_hint: 'h' })`,
    [image(PNG), text("h")],
  ],
  [
    "helpers return undefined and items keep their order",
    `text([text('a'), image('${PNG}'), notify('n'), audio('data:a')].every((v) => v === undefined))`,
    [text("a"), image(PNG), audio("data:a"), text("true")],
  ],
]) {
  cellTest(name, async ({ run }) => assert.deepEqual((await run(source)).items, expected));
}

cellTest("a WAV under 25 ms is replaced, counting only frames both declared and present", async ({ run }) => {
  assert.deepEqual((await run(`audio('${wav(600)}')`)).items, [audio(wav(600))]);
  for (const url of [wav(599), wav(599, 9000), wav(9000, 599)])
    assert.match(texts(await run(`audio('${url}')`))[0], /too short/);
});

cellTest("notify reaches the host at once, with the call id and the cell id", async ({ run }) => {
  const notified = latch();
  const onNotify = (message, { cellId, toolCallId }) => notified.open([message, cellId, toolCallId]);
  const response = await run("notify({ a: 1 }); text(await tools.after())", {
    toolCallId: "call-7",
    onNotify,
    tools: { after: () => notified },
  });
  assertOutput(response, [JSON.stringify(['{"a":1}', "1", "call-7"])]);
});

cellTest("text over the default budget keeps half from each end, and says what is missing", async ({ run }) => {
  assertOutput(await run("text('x'.repeat(40000))"), ["x".repeat(40_000)]);
  assertOutput(await run("text('a'.repeat(50000) + 'z'.repeat(50000))"), [
    `${"a".repeat(20_000)}\n[… 15000 of 25000 tokens omitted …]\n${"z".repeat(20_000)}`,
  ]);
});

cellTest("the budget cuts between characters, and each response has its own", async ({ cells, run }) => {
  const first = await run("text('汉'.repeat(9)); yield_control(); text('12345678')", { maxOutputTokens: 2 });
  assert.deepEqual(texts(first), ["汉\n[… 6 of 7 tokens omitted …]\n汉"]);
  assertOutput(await cells.wait({ cellId: first.cellId, maxOutputTokens: 2 }), ["12345678"]);
});

cellTest("an error shares the budget, and is not crowded out", async ({ run }) => {
  assertFailure(await run("text('x'.repeat(400)); throw 'why'", { maxOutputTokens: 3 }), "why", [
    "xxxx\n[… 98 of 100 tokens omitted …]\nxxxx",
  ]);
  assertFailure(
    await run("throw 'e'.repeat(400)", { maxOutputTokens: 2 }),
    "eeee\n[… 98 of 100 tokens omitted …]\neeee",
  );
});

cellTest("mixed output is charged in order, with images free and audio by the second", async ({ run }) => {
  const second = wav(24_000);
  const source = `audio('${second}'); text('1234'); image('${PNG}'); text('abcdefghijklmnop'); text('gone'); audio('data:gone'); image('${PNG}')`;
  assert.deepEqual((await run(source, { maxOutputTokens: 13 })).items, [
    audio(second),
    text("1234"),
    image(PNG),
    text("abcd\n[… 2 of 4 tokens omitted …]\nmnop"),
    image(PNG),
    text("[Over the output budget: 1 text and 1 audio items omitted.]"),
  ]);
});

cellTest("a cell holds 1 MiB of text: the first half and a rolling tail", async ({ run }) => {
  const lines = texts(await run("for (let i = 0; i < 4096; i++) text(String(i).padEnd(1024))", UNLIMITED));
  assert.match(lines.pop(), /Dropped: 3145728 bytes .*, 3072 whole texts/);
  const numbers = (from) => Array.from({ length: 512 }, (_, index) => from + index);
  assert.deepEqual(lines.map(Number), [...numbers(0), ...numbers(3584)]);
});

cellTest("a cell holds 32768 items, and the count of the rest is outside the budget", async ({ run }) => {
  const source = "for (let i = 0; i < 40000; i++) text(i)";
  const lines = texts(await run(source, UNLIMITED));
  assert.deepEqual([lines.length, lines[0], lines.at(-2)], [32_769, "0", "39999"]);
  assert.match(texts(await run(source, { maxOutputTokens: 0 })).at(-1), /7232 whole texts/);
});

cellTest("media past its limit is dropped whole", async ({ run }) => {
  const source = `const url = (mib) => 'data:'.padEnd(mib << 20, 'A');
    image(url(5)); image(url(4)); image(url(3)); audio(url(32)); audio(url(31))`;
  const { items } = await run(source, UNLIMITED);
  assert.match(items.pop().text, /1 images, 1 audio/);
  assert.deepEqual(
    items.map((item) => (item.imageUrl ?? item.audioUrl).length >> 20),
    [5, 3, 32],
  );
});
