//! Turns a script as a model wrote it into a JavaScript module with the same line numbers.

mod edits;
mod entry;
mod types;

use std::borrow::Cow;

use edits::Edits;
pub use entry::Entry;
use oxc_allocator::Allocator;
use oxc_parser::{ParseOptions, Parser};
use oxc_span::SourceType;

/// The parser recurses, so a script that nests deeper than this goes to the engine as it is. Engines guard their stacks.
const MAX_NESTING: usize = 2000;

pub struct Module<'a> {
    pub code: Cow<'a, str>,
    pub entry: Entry,
}

/// Why a script cannot be run.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    /// Where it is in the script, in bytes.
    pub offset: usize,
}

impl Mistake {
    /// The line and the column, each counted from 1.
    pub fn position(&self, script: &str) -> (usize, usize) {
        let before = &script[..script.floor_char_boundary(self.offset)];
        let in_line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, in_line.encode_utf16().count() + 1)
    }
}

pub fn to_module(script: &str) -> Result<Module<'_>, Mistake> {
    if nesting(script) > MAX_NESTING {
        return Ok(Module { code: script.into(), entry: Entry::IfIdle });
    }
    let allocator = Allocator::default();
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let convert = |language| {
        let parsed = Parser::new(&allocator, script, language).with_options(options).parse();
        if let Some(error) = parsed.errors.first() {
            let offset = error.labels.iter().flatten().next().map_or(0, |label| label.offset());
            return Err(Mistake { message: error.message.to_string(), offset });
        }
        let mut edits = Edits::new(script);
        let entry = entry::arrange(&parsed.program, &mut edits);
        let may_be_javascript = types::erase(&parsed.program, &mut edits)?;
        Ok((Module { code: edits.apply(), entry }, may_be_javascript))
    };
    // TypeScript comes first, because `new Set<string>(names)` is also JavaScript, with a meaning that nobody intends.
    let converted = match convert(SourceType::ts().with_module(true)) {
        certain @ Ok((_, false)) => certain,
        doubtful => convert(SourceType::mjs()).or(doubtful),
    };
    converted.map(|(module, _)| module)
}

/// How deep the brackets go. Those in strings count too.
fn nesting(script: &str) -> usize {
    let depths = script.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each `~` is a place where the language allows a line break.
    const STATEMENTS: [&str; 12] = [
        "let a: {~é: 1~}[] = [] as~any",
        "interface I<T> {~a?: T~}",
        "type U =~| 1~| 2;",
        "enum E {~A,~B = 'b',~'c-d' = 4,~}",
        "const f = async <~T,>(x?: T,~...r: T[]): Promise<~T> => x!;",
        "class C<T> extends D<T> implements I<T>,~J {~private x?: T;~constructor(public y = 1) {~super()~} }",
        "function g(this: C,~a: 1): void;~function g() {}",
        "new Set<~string>([]);",
        "if (1)~return <any>2;",
        "export const h = 1 satisfies~number;",
        "main().then(~x => x);",
        "import type { V } from~'v';",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn typescript_becomes_javascript_on_the_same_lines(
            statements in prop::sample::subsequence(&STATEMENTS[..], 1..6).prop_shuffle(),
            gap in "[ \n]",
        ) {
            let script = statements.join("\n").replace('~', &gap) + "\nlet last";
            let code = to_module(&script).unwrap().code;
            let allocator = Allocator::default();
            prop_assert!(Parser::new(&allocator, &code, SourceType::mjs()).parse().errors.is_empty(), "{}", code);
            prop_assert_eq!(code.lines().position(|line| line == "let last"), Some(script.lines().count() - 1));
        }
    }
}
