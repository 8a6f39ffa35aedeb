//! A regular expression that a model wrote. Its size is bounded before it is compiled, and its matching can be stopped.
//!
//! At worst, matching takes a step for each byte of text and each position in the pattern. A match that could take
//! long cannot be interrupted in this process, so it runs in a [`Checker`], which can be killed.

use std::ops::Range;
use std::sync::Arc;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::budget::{Budget, Charge};
use crate::checker::{Check, Checker, Failure, RegexSource, Verdict};
use crate::error::{Code, Error, Result};

const MAX_SOURCE_BYTES: usize = 64 << 10;
/// Character classes are limited, because one such as `\w` is two bytes to write and thousands to hold.
const MAX_CLASSES: usize = 1000;
/// The limit is lower when case is ignored: adding the other case of each letter of a wide class takes milliseconds.
const MAX_CASELESS_CLASSES: usize = 100;
/// The bytes charged for each element of a compiled pattern, such as a literal byte or one range of a class.
const POSITION_BYTES: usize = 128;
/// The most that a pattern is charged. One that would take more is refused when it is compiled.
const MAX_CHARGED_BYTES: usize = 32 << 20;
/// The most steps that a match may take on the runtime's own thread: about a millisecond at worst.
const INLINE_STEPS: usize = 1 << 17;
/// The most steps that a match may take on a blocking thread, which cannot be interrupted: about a third of a second at
/// worst.
const THREAD_STEPS: usize = 1 << 25;
const CHECKER_CPU_MS: u64 = 60_000;

pub struct Pattern {
    pub source: RegexSource,
    pub matcher: RegexMatcher,
    /// How many positions of the pattern can be matching at once.
    width: usize,
    _charge: Charge,
}

/// Converts the source and flags of a JavaScript `RegExp` to ripgrep's syntax.
pub fn from_javascript(source: &str, flags: &str) -> String {
    // `\<` and `\>` are plain characters in JavaScript, and word boundaries in ripgrep's syntax.
    let unescape = |piece: &str| piece.replace(r"\>", ">").replace(r"\<", "<");
    let source = Vec::from_iter(source.split(r"\\").map(unescape)).join(r"\\");
    format!("(?u{}){source}", flags.replace(|flag| !"ims".contains(flag), ""))
}

impl Pattern {
    /// Checks the pattern's size, and compiles it. Blocks.
    pub fn new(source: RegexSource, budget: &Arc<Budget>) -> Result<Self> {
        if source.text.len() > MAX_SOURCE_BYTES {
            return Err(invalid("it is over the limit of 64 KiB"));
        }
        if count_classes(&source.text) > MAX_CLASSES {
            return Err(invalid(r"it has over 1,000 character classes. Write a count, as in \w{20}"));
        }
        let sets_caseless = |rest: &str| {
            rest.chars().take_while(|flag| flag.is_ascii_alphabetic() || *flag == '-').any(|flag| flag == 'i')
        };
        let may_ignore_case = source.ignore_case || source.text.split("(?").skip(1).any(sets_caseless);
        if may_ignore_case && count_classes(&source.text) > MAX_CASELESS_CLASSES {
            return Err(invalid("it ignores case and has over 100 character classes"));
        }
        let syntax = regex_syntax::ParserBuilder::new().utf8(false).build().parse(&source.text).map_err(invalid)?;
        let _charge =
            budget.charge(measure(&syntax, class_ranges).saturating_mul(POSITION_BYTES).min(MAX_CHARGED_BYTES))?;
        let matcher = source.compile().map_err(invalid)?;
        // Plain text is found in one pass, however long it is.
        let is_plain = syntax.properties().is_literal() && !source.ignore_case;
        Ok(Self { width: if is_plain { 1 } else { measure(&syntax, |_| 1).max(1) }, source, matcher, _charge })
    }

    pub async fn compile(source: RegexSource, budget: &Arc<Budget>) -> Result<Self> {
        let is_simple = source.text.len() <= 64 && count_classes(&source.text) == 0 && !source.text.contains('{');
        let payer = budget.clone();
        budget.blocking_if(!is_simple, move || Self::new(source, &payer)).await?
    }

    /// The longest text that one call of [`Self::matcher`] may be given.
    pub fn max_text_bytes(&self) -> usize {
        THREAD_STEPS / self.width
    }

    /// Whether `text` matches. Dropping the future stops a long match. If one needs a checker process, `checker` keeps
    /// it for the next call.
    pub async fn is_match(
        self: &Arc<Self>,
        text: String,
        checker: &mut Option<Checker>,
        budget: &Budget,
    ) -> Result<bool> {
        if text.len() > self.max_text_bytes() {
            return Ok(self.find_in_checker(text.into_bytes(), checker, budget).await?.is_some());
        }
        let pattern = self.clone();
        let is_long = text.len() * self.width > INLINE_STEPS;
        Ok(budget.blocking_if(is_long, move || pattern.matcher.is_match(text.as_bytes()) == Ok(true)).await?)
    }

    pub async fn find_in_checker(
        &self,
        text: Vec<u8>,
        checker: &mut Option<Checker>,
        budget: &Budget,
    ) -> Result<Option<Range<usize>>> {
        let failed =
            |failure: Failure| Code::InvalidArguments.error(format!("The pattern cannot be matched: {failure}."));
        let process = checker.take().map_or_else(|| Checker::start(budget), Ok).map_err(failed)?;
        let (process, verdict) =
            process.ask(Check::Find(self.source.clone()), text, CHECKER_CPU_MS).await.map_err(failed)?;
        *checker = Some(process);
        match verdict {
            Verdict::Found(found) => Ok(found),
            Verdict::Invalid(problem) => Err(invalid(problem)),
            Verdict::Valid => Ok(None),
        }
    }
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Code::InvalidArguments.error(format!("The pattern is not valid: {problem}"))
}

/// An upper bound on the pattern's character classes. It is counted on the text, because parsing is the costly step.
/// Each set operation makes a class too.
fn count_classes(text: &str) -> usize {
    let opens_a_class = |pair: &&[u8]| match *pair {
        [b'\\', letter] => b"pPwWdDsS".contains(letter),
        [b'[', _] | b"--" | b"&&" | b"~~" => true,
        _ => false,
    };
    text.as_bytes().windows(2).filter(opens_a_class).count()
}

/// Counts a pattern's positions, with its repetitions written out. The parser's limit on nesting bounds the recursion.
fn measure(syntax: &Hir, of_class: fn(&Class) -> usize) -> usize {
    let measure = |part| measure(part, of_class);
    match syntax.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(class) => of_class(class),
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Capture(capture) => measure(&capture.sub).saturating_add(1),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            measure(&repetition.sub).saturating_mul(copies as usize).saturating_add(1)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(measure).fold(0, usize::saturating_add)
        }
    }
}

fn class_ranges(class: &Class) -> usize {
    match class {
        Class::Unicode(class) => class.ranges().len(),
        Class::Bytes(class) => class.ranges().len(),
    }
}
