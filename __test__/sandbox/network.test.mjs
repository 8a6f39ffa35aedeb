import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { describeRequest } from "../../index.js";
import { eventually, latch } from "../support/processes.mjs";
import { SECRET, always, greeter, hasView, sandboxTest, usersProxy } from "../support/sandbox.mjs";

const curl = (...args) => `curl -sSf -m 20 ${args.join(" ")}`;
const VIA_PROXY = "--noproxy ''";
const TUNNEL = "--proxytunnel";
const ownAddress = Object.values(networkInterfaces())
  .flat()
  .find((it) => !it.internal && it.family === "IPv4")?.address;
const serve = (exec, ...address) => {
  const code = `import http.server as h, socket, socketserver as s
class Greeter(h.BaseHTTPRequestHandler):
    log_message = lambda *_: None
    def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(b"own")
server = ${address.length > 1 ? `s.TCPServer((${address}), Greeter)` : `s.UnixStreamServer(${address}, Greeter)`}
print(server.server_address[1], flush=True); server.serve_forever()`;
  const cmd = `timeout 60 /usr/bin/python3 - <<'E'\n${code}\nE`;
  return exec.execCommand({ cmd, waitFor: "\n", yieldTimeMs: 60_000 }).then(({ output }) => Number(output));
};

sandboxTest("a conversation's server is reached by its commands and the user, and by nobody else", async ({ open }) => {
  const approve = always("deny");
  const { exec, output } = open({ approve });
  const port = await serve(exec, '"0.0.0.0"', 0);
  for (const host of ["127.0.0.1", "localhost", "0.0.0.0"]) assert.equal(await output(curl(`${host}:${port}`)), "own");
  assert.equal(await output(curl(VIA_PROXY, `localhost:${port}`)), "own");
  await serve(exec, '"own.sock"');
  assert.equal(await output(curl("--unix-socket own.sock localhost")), "own");
  assert.equal(await (await fetch(`http://127.0.0.1:${port}`)).text(), "own");
  assert.deepEqual(approve.asked, []);
  assert.ok(
    await open({ approve }).fails(`${curl(`127.0.0.1:${port}`)} || ${curl("--unix-socket own.sock localhost")}`),
  );
  assert.equal(approve.asked.length, 2);
  if (ownAddress) await assert.rejects(once(connect(port, ownAddress), "connect"), { code: "ECONNREFUSED" });
});

sandboxTest("a port where nothing listens is refused with no question", async ({ open, listen }) => {
  const server = await listen(greeter());
  await once(server.close(), "close");
  const approve = always("once");
  const { output, note } = await open({ approve }).run(`: < /dev/tcp/127.0.0.1/${server.port}`);
  assert.deepEqual([/refused/.test(output), note, approve.asked], [true, undefined, []]);
});

sandboxTest("the user's local service is a host, under every name and address", async ({ open, listen }) => {
  const server = await listen(greeter(), 0, "0.0.0.0");
  const hosts = [
    "127.0.0.1",
    "localhost",
    "127.0.0.2",
    "0.0.0.0",
    "[::ffff:127.0.0.1]",
    "a.localhost",
    ownAddress,
  ].filter(Boolean);
  const attempts = hosts.flatMap((host) =>
    ["--noproxy '*'", VIA_PROXY, `${VIA_PROXY} ${TUNNEL}`].map((way) => curl(way, `'${host}:${server.port}'`)),
  );
  const { run } = open({ sandbox: { base: "workspace-write", allowedHosts: ["*"] } });
  for (const cmd of attempts) {
    const { exitCode, note } = await run(cmd);
    assert.notEqual(exitCode, 0, cmd);
    assert.match(
      note,
      RegExp(`denied a connection to .*${server.port}.*"localhost:${server.port}" to the sandbox's allowedHosts`),
      cmd,
    );
  }
  assert.equal(server.visits, 0);
  const allowed = open({ sandbox: { allowedHosts: ["*", `localhost:${server.port}`] } });
  for (const cmd of attempts) assert.equal(await allowed.output(cmd), "hello");
});

sandboxTest("a Unix socket is a host, through a link too", async ({ open, listen, home, project }) => {
  const path = join(home, "service.sock");
  const server = await listen(greeter(), path);
  const inProject = await listen(greeter(), join(project, "inner.sock"));
  symlinkSync(path, join(project, "link"));
  const get = (socket) => curl(`--unix-socket ${socket} localhost`);
  const approve = always("deny");
  for (const socket of [path, "link", "inner.sock"]) assert.ok(await open({ approve }).fails(get(socket)));
  const asked = approve.asked.map(({ kind, host, port }) => [kind, host, port]);
  assert.deepEqual(
    asked,
    [path, path, join(project, "inner.sock")].map((host) => ["network", host, undefined]),
  );
  assert.equal(server.visits + inProject.visits, 0);
  assert.equal(await open({ approve: always("once") }).output(get("link")), "hello");
  assert.equal(await open({ sandbox: { allowedHosts: ["~/service.sock"] } }).output(get(path)), "hello");
});

sandboxTest("no datagram leaves, and no connection is made without connect", async ({ open, listen, home }) => {
  const udp = createSocket("udp4");
  const heard = [];
  await once(udp.on("message", (message) => heard.push(`${message}`)).bind(0, "127.0.0.1"), "listening");
  const server = await listen(greeter());
  const { fails, output } = open();
  const python = (code) => `/usr/bin/python3 -c 'from socket import *; ${code}'`;
  assert.ok(await fails(python(`socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("127.0.0.1", ${udp.address().port}))`)));
  assert.ok(await fails(python(`socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", ${server.port}))`)));
  assert.ok(await fails(python("socket(AF_INET, SOCK_RAW, 1)")));
  const pair = `a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.send(b"x"); a.sendto(b"y", "${home}/none"); print(b.recv(9), b.recv(9))`;
  assert.equal(await output(python(pair)), "b'x' b'y'\n");
  udp.send("last", udp.address().port, "127.0.0.1");
  await eventually(() => heard.length > 0);
  udp.close();
  assert.deepEqual([heard, server.visits], [["last"], 0]);
});

async function behindAProxy(listen) {
  const proxy = await listen(usersProxy((await listen(greeter())).port));
  process.env.HTTP_PROXY = process.env.HTTPS_PROXY = `http://me:${SECRET}@127.0.0.1:${proxy.port}`;
  return proxy;
}

sandboxTest(
  "allowed hosts go through the user's own proxy, whose password and address stay out of reach",
  async ({ open, listen }) => {
    const proxy = await behindAProxy(listen);
    const { output, run, fails } = open({ sandbox: { allowedHosts: ["*.example.test"] } });
    assert.equal(await output(`${curl("a.example.test/x")}; ${curl(TUNNEL, "b.example.test:81")}`), "hellohello");
    const credentials = `Basic ${btoa(`me:${SECRET}`)}`;
    assert.deepEqual(
      proxy.seen,
      ["http://a.example.test/x", "b.example.test:81"].map((target) => ({ target, credentials })),
    );
    assert.doesNotMatch(await output("env"), RegExp(SECRET));
    assert.match((await run(curl("other.test"))).note, /denied a connection to other.test:80. Nobody can be asked/);
    assert.ok(await fails(curl(`-x 127.0.0.1:${proxy.port} other.test`)));
    assert.equal(proxy.seen.length, 2);
  },
);

sandboxTest(
  "a new host is one question while its connections wait, and the answer lasts as it says",
  async ({ open, listen }) => {
    await behindAProxy(listen);
    const asked = [];
    let answer = latch();
    const { ws, exec, run, output } = open({ approve: (request) => (asked.push(request), answer) });
    const cmd = `for i in 1 2 3 4; do ${curl("new.test")} & done; wait`;
    const { sessionId } = await run(cmd, { yieldTimeMs: 0, callId: "c" });
    await eventually(() => asked.length > 0);
    assert.match(
      (await exec.writeStdin({ sessionId, yieldTimeMs: 0 })).note,
      /waiting while the user is asked about new.test:80/,
    );
    answer.open("once");
    assert.equal((await exec.writeStdin({ sessionId, yieldTimeMs: 60_000 })).output, "hello".repeat(4));
    const [{ kind, host, port, command, callId }] = asked;
    assert.deepEqual([asked.length, kind, host, port, command, callId], [1, "network", "new.test", 80, cmd, "c"]);
    assert.equal(describeRequest(asked[0]), `Let this command connect to "new.test:80"?\n${JSON.stringify(cmd)}`);
    answer = "turn";
    await Promise.all([output(cmd), output(curl(TUNNEL, "NEW.test:443"))]);
    await output(cmd);
    assert.equal(asked.length, 2);
    ws.startTurn();
    answer = "deny";
    const { note } = await run(cmd);
    assert.equal(asked.length, 3);
    answer = "session";
    await ws.requestPermissions(JSON.parse(note.match(/request_permissions\((.*)\)/)[1]));
    assert.deepEqual([await output(curl("new.test")), asked.length], ["hello", 4]);
    assert.equal(describeRequest(asked[3]), 'Let the agent connect to "new.test"?');
  },
);

sandboxTest(
  "a program that ignores the proxy is asked about by name",
  async ({ open, listen }) => {
    const proxy = await behindAProxy(listen);
    const approve = always("session");
    const { output } = open({ approve });
    assert.equal(await output(`${curl("--noproxy '*' direct.test:81")}; ${curl("direct.test")}`), "hellohello");
    assert.deepEqual(
      [approve.asked.map(({ host, port }) => [host, port]), proxy.seen[0].target],
      [[["direct.test", 81]], "direct.test:81"],
    );
    assert.match((await open().run(": < /dev/tcp/db.test/5432")).note, /denied a connection to db.test:5432/);
  },
  // Only a view can name the sandbox itself as the resolver, so that a fault would send no query elsewhere.
  { skip: !hasView },
);

sandboxTest("a question ends with its command, and a command cannot ask without end", async ({ open, listen }) => {
  await behindAProxy(listen);
  const withdrawn = latch();
  const waiting = latch();
  const hang = (_, { signal }) => (signal.addEventListener("abort", withdrawn.open), waiting.open(), withdrawn);
  const { exec, run } = open({ approve: hang });
  const { sessionId } = await run(curl("slow.test"), { yieldTimeMs: 0 });
  await waiting;
  await exec.kill({ sessionId });
  await withdrawn;
  const approve = always("deny");
  await open({ approve }).run("curl -s 'host[1-40].test'");
  assert.equal(approve.asked.length, 16);
});

sandboxTest("an open network needs no question", async ({ open, listen }) => {
  const { port } = await listen(greeter());
  assert.equal(
    await open({ sandbox: { base: "read-only", network: true } }).output(curl(`127.0.0.1:${port}`)),
    "hello",
  );
});
