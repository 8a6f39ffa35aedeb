//! Splits a command line into the simple commands that it would run, for guards and permission rules.
//!
//! When in doubt it marks the line as `opaque`, which means that the line has to be judged as a whole.

mod guard;
mod words;
mod wrappers;

use std::cell::RefCell;
use std::io;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

pub use guard::danger;
use serde::{Deserialize, Deserializer, Serialize};
use tree_sitter::{Node, ParseOptions, Parser, Tree};
use ts_rs::TS;
pub use words::{Word, quote};
use wrappers::Inner;

use crate::budget::Budget;
use crate::folding::fold;

/// The grammar mistakes these keywords for programs after `time`, `coproc` or `!`, so such a line is opaque.
const KEYWORDS: [&str; 10] = ["!", "{", "[[", "case", "for", "function", "if", "select", "until", "while"];
/// How deep `bash -c`, `eval`, `env` and their like are followed.
const MAX_UNWRAPPING: usize = 16;
const MAX_FOLDER_CHANGES: usize = 64;
/// Parsing has a time limit, because recovering from syntax errors can take the parser quadratic time.
const MAX_PARSE_TIME: Duration = Duration::from_millis(250);
/// The limit on the text of all of a line's commands together. Nested substitutions each repeat the text inside them.
const MAX_TOTAL_BYTES: usize = 4 << 20;

#[derive(Debug, Default, Serialize, TS)]
#[ts(rename = "ParsedCommand")]
pub struct Line {
    /// A wrapper, such as `env` or `bash -c`, comes before what it runs.
    pub commands: Vec<SimpleCommand>,
    /// The targets of redirections to and from files.
    #[serde(skip)]
    pub redirections: Vec<Redirection>,
    /// The line does not parse, or what it runs is only known at run time, as with `$CMD` or after `PATH=…;`. Judge it as a whole.
    pub opaque: bool,
}

/// The folder in which a part of a line runs, as far as the text shows: the operands of each `cd` before it in its own
/// shell.
pub type Folder = Arc<[Word]>;

#[derive(Debug)]
pub struct Redirection {
    pub file: Word,
    pub writes: bool,
    pub folder: Folder,
}

#[derive(Debug, Default, Serialize, Deserialize, TS)]
pub struct SimpleCommand {
    /// The program and its arguments. Quoting is removed, and expansions stay as written. It is never empty.
    #[serde(rename = "argv", deserialize_with = "at_least_one")]
    #[ts(as = "Vec<String>", rename = "argv")]
    pub words: Vec<Word>,
    /// The command as it was written, with its assignments and redirections. Of a wrapped command, its words.
    pub source: String,
    #[serde(skip)]
    pub folder: Folder,
}

fn at_least_one<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Word>, D::Error> {
    let words = Vec::deserialize(input)?;
    if words.is_empty() { Err(serde::de::Error::custom("argv is empty")) } else { Ok(words) }
}

impl SimpleCommand {
    /// The program's name without its folder. Its case is folded, because macOS runs `rm` for `RM`.
    pub fn name(&self) -> String {
        fold(self.words[0].text.rsplit('/').next().unwrap_or_default())
    }

    pub fn text(&self) -> String {
        joined(&self.words)
    }

    fn folder_afterwards(&self) -> Folder {
        let home = Word { text: "~".into(), literal: false };
        let operand = self.words.iter().skip(1).find(|word| word.text == "-" || !word.text.starts_with('-'));
        match (self.words[0].text.as_str(), operand.unwrap_or(&home)) {
            _ if self.folder.len() >= MAX_FOLDER_CHANGES => self.folder.clone(),
            ("cd" | "pushd", to) if to.text != "-" => self.folder.iter().chain([to]).cloned().collect(),
            ("cd" | "popd", _) => self.folder.split_last().map_or(&[][..], |(_, earlier)| earlier).into(),
            _ => self.folder.clone(),
        }
    }
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

pub fn parse(script: &str) -> Line {
    let mut splitter = Splitter {
        line: Line::default(),
        bytes: 0,
        deadline: Instant::now() + MAX_PARSE_TIME,
        folder: Folder::default(),
    };
    splitter.script(script, 0);
    splitter.line
}

/// Runs `work`, which parses `line`. A long line goes to a blocking thread, because parsing it could hold up every
/// other task.
pub async fn off_thread<T: Send + 'static>(
    line: &str,
    budget: &Budget,
    work: impl FnOnce(&str) -> T + Send + 'static,
) -> io::Result<T> {
    let line = line.to_owned();
    budget.blocking_if(line.len() > 512, move || work(&line)).await
}

struct Splitter {
    line: Line,
    bytes: usize,
    deadline: Instant,
    folder: Folder,
}

impl Splitter {
    fn script(&mut self, script: &str, depth: usize) {
        // For each enclosing subshell: where it ends, and the folder to go back to after it.
        let mut subshells: Vec<(usize, Folder)> = Vec::new();
        let Some(tree) = syntax_tree(script, self.deadline) else { return self.line.opaque = true };
        self.line.opaque |= tree.root_node().has_error() || fools_the_parser(script);
        // Walk the tree in a loop, because a line can nest deeper than the stack allows. Each node comes with its words
        // that the parser gave to a later redirection, and with where that redirection ends.
        let mut unvisited = vec![(tree.root_node(), Vec::new(), 0)];
        while let Some((node, mut trailing, end)) = unvisited.pop() {
            let end = node.end_byte().max(end);
            if self.bytes > MAX_TOTAL_BYTES {
                return self.line.opaque = true;
            }
            while let Some((_, folder)) = subshells.pop_if(|(end, _)| *end <= node.start_byte()) {
                self.folder = folder;
            }
            if matches!(node.kind(), "subshell" | "command_substitution" | "process_substitution") {
                subshells.push((node.end_byte(), self.folder.clone()));
            }
            let mut children: Vec<_> =
                node.named_children(&mut node.walk()).map(|child| (child, Vec::new(), 0)).collect();
            match node.kind() {
                "command" | "declaration_command" | "unset_command" => {
                    let words = [command_words(node), trailing].concat();
                    self.line.opaque |= is_miscut(&words, script);
                    let words = words.into_iter().map(|word| Word::of(word, script)).collect();
                    self.command(script[node.start_byte()..end].trim().into(), words, depth);
                }
                "redirected_statement" | "list" | "pipeline" | "negated_command" => {
                    let redirects = children.iter().map(|(child, ..)| *child).filter(is_redirect);
                    trailing.splice(0..0, redirects.flat_map(words_after_redirect));
                    match children.iter_mut().rfind(|(child, ..)| !is_redirect(child)) {
                        Some((_, last, last_end)) => (*last, *last_end) = (trailing, end),
                        None => self.line.opaque |= !trailing.is_empty(),
                    }
                }
                "file_redirect" => {
                    let target = node.child_by_field_name("destination").filter(|target| target.kind() != "number");
                    let writes = node.children(&mut node.walk()).any(|part| part.kind().contains('>'));
                    let folder = self.folder.clone();
                    let redirection = |target| Redirection { file: Word::of(target, script), writes, folder };
                    self.line.redirections.extend(target.map(redirection));
                }
                _ => {
                    self.line.opaque |=
                        !trailing.is_empty() || hides_a_command(node, script) || steers_commands(node, script)
                }
            }
            unvisited.extend(children.into_iter().rev());
        }
    }

    fn command(&mut self, source: String, words: Vec<Word>, depth: usize) {
        let Some(program) = words.first() else { return };
        self.bytes += source.len() + words.iter().map(|word| word.text.len()).sum::<usize>();
        self.line.opaque |= !program.literal || KEYWORDS.contains(&program.text.as_str());
        let mut command = SimpleCommand { words, source, folder: self.folder.clone() };
        self.folder = command.folder_afterwards();
        let inner = wrappers::unwrap(&command);
        command.words.retain(|word| *word != Word::UNKNOWN);
        self.line.commands.extend((!command.words.is_empty()).then_some(command));
        for inner in inner {
            match inner {
                Inner::Command(words) if depth < MAX_UNWRAPPING => {
                    self.command(joined(&words).trim_end().into(), words, depth + 1)
                }
                Inner::Script(script) if depth < MAX_UNWRAPPING => {
                    let outer = self.folder.clone();
                    self.script(&script, depth + 1);
                    self.folder = outer;
                }
                _ => self.line.opaque = true,
            }
        }
    }
}

/// Parses `script`, or gives up at `deadline`. Masking keeps the length, so node positions are byte offsets into
/// `script`.
fn syntax_tree(script: &str, deadline: Instant) -> Option<Tree> {
    thread_local! {
        static PARSER: RefCell<Parser> = RefCell::new(Parser::new());
    }
    let masked = masked(script);
    let mut check_time =
        |_: &_| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    PARSER.with_borrow_mut(|parser| {
        // Setting the language also discards the state of an earlier parse that ran out of time.
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let options = ParseOptions::new().progress_callback(&mut check_time);
        parser.parse_with_options(&mut |at, _| masked.get(at..).unwrap_or_default(), None, Some(options))
    })
}

/// Replaces, byte for byte, what bash reads as ordinary letters but the grammar stumbles over: it takes control
/// characters for spaces, indexes a C table with characters that are not ASCII, and splits words at a backslash.
fn masked(script: &str) -> Vec<u8> {
    let is_odd = |byte: u8| !byte.is_ascii() || (byte.is_ascii_control() && !matches!(byte, b'\t' | b'\n'));
    let mut bytes: Vec<u8> = script.bytes().map(|byte| if is_odd(byte) { b'x' } else { byte }).collect();
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        let quotes_a_delimiter = bytes[..at].trim_ascii_end().ends_with(b"<<") || bytes[..at].ends_with(b"<<-");
        match bytes.get(at + 1) {
            _ if quotes_a_delimiter => {}
            Some(b' ' | b'\t') => bytes[at..at + 2].fill(b'%'),
            Some(letter) if letter.is_ascii_alphanumeric() => bytes[at] = b'%',
            _ => {}
        }
        at += 2;
    }
    bytes
}

/// Whether the grammar has cut one word in two, or run two lines together.
fn is_miscut(words: &[Node], script: &str) -> bool {
    let breaks_line = |text: &str| text.replace("\\\n", "").contains('\n');
    words.iter().any(|word| word.kind() == "word" && breaks_line(&script[word.byte_range()]))
        || words.windows(2).any(|pair| match script.get(pair[0].end_byte()..pair[1].start_byte()) {
            Some(gap) => gap.is_empty() || breaks_line(gap) || gap.replace("\\\n", "").contains('\\'),
            None => true,
        })
}

fn is_redirect(node: &Node) -> bool {
    node.kind().ends_with("_redirect")
}

fn command_words(command: Node) -> Vec<Node> {
    let is_prefix = |child: &Node| command.kind() == "command" && child.kind() == "variable_assignment";
    let words = |child| if is_redirect(&child) { words_after_redirect(child) } else { vec![child] };
    command.children(&mut command.walk()).filter(|child| !is_prefix(child)).flat_map(words).collect()
}

/// The command's words that the grammar gave to a redirection, such as `-r` and `dir` in `rm >log -r dir`.
fn words_after_redirect(redirect: Node) -> Vec<Node> {
    let field = |name| redirect.children_by_field_name(name, &mut redirect.walk()).collect::<Vec<_>>();
    let further =
        field("redirect").into_iter().filter(|inner| inner.kind() == "file_redirect").flat_map(words_after_redirect);
    field("destination").into_iter().skip(1).chain(field("argument")).chain(further).collect()
}

/// Whether bash would find a substitution in what the grammar took for plain text.
fn hides_a_command(node: Node, script: &str) -> bool {
    let text = &script[node.byte_range()];
    match node.kind() {
        "heredoc_redirect" => {
            let child = |kind| node.children(&mut node.walk()).find(|child| child.kind() == kind);
            let delimiter = child("heredoc_start").map_or("", |start| &script[start.byte_range()]);
            let body = child("heredoc_body").map_or("", |body| &script[body.byte_range()]);
            !delimiter.is_ascii() || (!delimiter.contains(['\'', '"', '\\']) && has_substitution(body))
        }
        // Inside backticks, a backslash changes what the inner command is.
        "command_substitution" => text.starts_with('`') && text.contains('\\'),
        "expansion" => text.ends_with("@P}") || (text.contains('\'') && has_substitution(text)),
        "word" | "string_content" | "regex" | "extglob_pattern" => has_substitution(text),
        _ => false,
    }
}

/// Whether `node` sets a variable that changes what later commands run, as in `PATH=. ; ls`. An assignment within a
/// command does not count, because it shows in that command's source.
fn steers_commands(node: Node, script: &str) -> bool {
    const NAMES: [&str; 9] = ["PATH", "HOME", "CDPATH", "ENV", "SHELL", "PAGER", "EDITOR", "VISUAL", "NODE_OPTIONS"];
    const PREFIXES: [&str; 5] = ["BASH_", "LD_", "DYLD_", "GIT_", "PYTHON"];
    let variable = match node.kind() {
        "variable_assignment" => node.child_by_field_name("name"),
        "for_statement" => node.child_by_field_name("variable"),
        _ => return false,
    };
    let name = variable.and_then(|variable| script[variable.byte_range()].split('[').next()).unwrap_or_default();
    (NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
        && node.parent().is_none_or(|parent| !matches!(parent.kind(), "command" | "declaration_command"))
}

fn has_substitution(text: &str) -> bool {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'`' => return true,
            b'$' | b'<' | b'>'
                if bytes.peek() == Some(&b'(') && (byte == b'$' || !text.contains(char::is_whitespace)) =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

/// Whether the script has something that the grammar misreads: a word continued on the next line, which it splits; a
/// word after a closed descriptor, which it loses; a command in a subscript, which bash's arithmetic runs even from
/// quotes; or bash 5.3's `${ command; }`.
fn fools_the_parser(script: &str) -> bool {
    static PATTERN: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new(r"(?-u)[^ \t](\\\n)+[^ \t\n]|=\\\n|[<>]&-[ \t]*[^\s;&|)<>]|\w\[\\?(\$\(|`)|\$\{[\s|]")
            .expect("the pattern is valid")
    });
    script.contains(['\\', '[', '{', '&']) && PATTERN.is_match(script.as_bytes())
}
