//! The files in a workspace that other programs would later obey, outside the sandbox.

use std::path::Path;

/// The settings of agents and editors, and hooks that run by themselves. Each can name a command.
const SETTINGS: [&str; 20] = [
    ".mcp.json",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".pi",
    ".windsurf",
    ".vscode",
    ".idea",
    ".zed",
    ".devcontainer",
    ".envrc",
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
    ".aider.conf.yml",
];

/// In a git directory. `commondir` says where the other three are.
pub const GIT_FILES: [&str; 4] = ["config", "hooks", "config.worktree", "commondir"];

pub fn is_settings(path: &Path) -> bool {
    has_name(path, &SETTINGS)
}

/// Judges by the path alone, so it misses a git directory with another name than `.git`.
pub fn is_git_file(path: &Path) -> bool {
    has_name(path, &GIT_FILES) && path.ancestors().any(|folder| has_name(folder, &[".git"]))
}

/// Writing such a file makes a folder into a repository, whose config nobody has seen.
pub fn makes_a_repository(path: &Path) -> bool {
    has_name(path, &[".git"]) || path.ends_with("HEAD")
}

/// Tools put these files into protected folders, and nothing obeys them.
pub fn is_inert(path: &Path) -> bool {
    let is_sample_hook = path.extension().is_some_and(|extension| extension == "sample");
    let is_temporary = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".agent-tack-"));
    is_sample_hook || is_temporary || path.ends_with(".vscode/extensions.json") || path.ends_with(".gitignore")
}

/// Letter case is ignored, because some file systems ignore it.
fn has_name(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))
}
