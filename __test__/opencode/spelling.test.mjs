// The user's rules on a file system that ignores letter case and Unicode normalisation.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { mountFolding, noFuse } from "../support/folding.mjs";
import { write } from "./support/opencode.mjs";
import { call, cell, onEachVersion, printed, sh } from "./support/suite.mjs";

const permission = {
  bash: { "*": "allow", "touch *": "deny" },
  read: { "*.pem": "deny", "mac/Caf\u00e9/*": "deny" },
  edit: { "*.lock": "deny" },
};

onEachVersion({ config: { permission } }, (test) => {
  test(
    "a rule that denies a name denies its other spellings",
    async ({ project }, session) => {
      const mac = join(project, "mac");
      mkdirSync(mac);
      const unmount = await mountFolding(mac);
      try {
        for (const name of ["a.pem", "B.PEM", "cafe\u0301/menu", "open.txt"]) write(join(mac, name), "needle");
        const denied = [
          ...["A.PEM", "b.pem", "CAF\u00c9/menu"].map((name) => call("read_file", { path: `mac/${name}` })),
          call("apply_patch", { patch: "*** Begin Patch\n*** Add File: mac/new.LOCK\n+x\n*** End Patch" }),
          sh("cat mac/A.Pem"),
          sh("TOUCH mac/made"),
        ];
        const [result] = await session.run([
          cell(`for (const { tool, input } of ${JSON.stringify(denied)}) text(await tools[tool](input).then(() => "ran", () => "refused"));
            text((await tools.grep({ pattern: "needle", path: "mac" })).matches.map(({ path }) => path));
            text(await tools.read_file({ path: "mac/OPEN.TXT" }));`),
        ]);
        assert.equal(printed(result), `${"refused\n".repeat(denied.length)}["mac/open.txt"]\nneedle`);
        assert.equal(readdirSync(mac).length, 4);
      } finally {
        await unmount();
      }
    },
    { skip: noFuse },
  );
});
