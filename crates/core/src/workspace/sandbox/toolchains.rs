//! Where a user keeps compilers and interpreters. These are the only folders of the home folder that can be read.

use std::path::{Path, PathBuf};

use crate::exec::host_variable;

/// Below the home folder. None of them holds a token, which is why `.cargo` and `.bun` are listed only in part.
const IN_HOME: [&str; 39] = [
    ".asdf",
    ".bun/bin",
    ".bun/install/global",
    ".cargo/bin",
    ".cargo/env",
    ".deno/bin",
    ".fnm",
    ".gem/ruby",
    ".ghcup",
    ".goenv",
    ".jdks",
    ".juliaup",
    ".linuxbrew",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".nix-profile",
    ".nodenv",
    ".nvm",
    ".opam",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".rvm",
    ".sdkman",
    ".tool-versions",
    ".volta",
    "anaconda3",
    "go/bin",
    "micromamba",
    "miniconda3",
    "miniforge3",
    "sdk",
];

/// Each of these names a toolchain, or the certificates that it trusts.
const VARIABLES: [&str; 20] = [
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "CONDA_PREFIX",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GOROOT",
    "JAVA_HOME",
    "MISE_DATA_DIR",
    "NODE_EXTRA_CA_CERTS",
    "NVM_DIR",
    "PIP_CERT",
    "PNPM_HOME",
    "PYENV_ROOT",
    "REQUESTS_CA_BUNDLE",
    "RUSTUP_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "UV_PYTHON_INSTALL_DIR",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

/// What the programs in a `bin` folder need beside it. The folder above can hold their tokens, so it is not taken whole.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];

/// The paths may be missing, or have links in them. Blocks.
pub fn candidates(host_env: &[u8], home: Option<&Path>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = home.into_iter().flat_map(|home| IN_HOME.map(|name| home.join(name))).collect();
    paths.extend(VARIABLES.iter().filter_map(|name| host_variable(host_env, name)).map(PathBuf::from));
    let mut folders = Vec::from_iter(std::env::split_paths(host_variable(host_env, "PATH").unwrap_or_default()));
    // Installers link a program from such a folder to wherever they keep it.
    for folder in home.into_iter().flat_map(|home| [".local/bin", "bin"].map(|name| home.join(name))) {
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for program in entries.filter(|entry| entry.is_symlink()).filter_map(|link| link.canonicalize().ok()) {
            folders.extend(program.parent().filter(|folder| folder.ends_with("bin")).map(Into::into));
            paths.extend(Some(program).filter(|program| program.is_file()));
        }
    }
    for folder in folders {
        // `~/.local/share` holds every program's data.
        let is_a_prefix =
            |prefix: &&Path| folder.ends_with("bin") && Some(*prefix) != home && !prefix.ends_with(".local");
        paths.extend(
            folder.parent().filter(is_a_prefix).into_iter().flat_map(|prefix| BESIDE_BIN.map(|it| prefix.join(it))),
        );
        paths.push(folder);
    }
    paths.retain(|path| path.is_absolute());
    paths
}
