//! Recognises secrets, by name and by value, in variables and in settings files.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use wildmatch::WildMatch;

/// A name with one of these words in it holds a secret.
const WORDS: [&str; 14] = [
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "creds",
    "dsn",
    "extraheader",
    "jwt",
    "key",
    "pass",
    "pat",
    "pw",
    "pwd",
    "webhook",
];
/// So does a name with a word that ends in one of these, such as `PGPASSWORD` or `_authToken`.
const ENDINGS: [&str; 13] = [
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "authident",
];
/// The value of a variable with one of these words names a mirror, which is of use without its password.
const MIRROR_WORDS: [&str; 5] = ["index", "registry", "mirror", "goproxy", "links"];

const MIN_SECRET_BYTES: usize = 12;

/// Well-known forms of tokens and keys, and a password in a connection string.
static SECRET_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?x-u)
        \b( gh[pousr]_ | github_pat_ | glpat- | npm_ | pypi- | hf_ | sk- | [sr]k_(live|test)_ | xox[a-z]- | AIza | ya29\.
          | dop_v1_ | shpat_ | hvs\. | SG\. | AGE-SECRET-KEY- ) [\w-]*[A-Za-z0-9]{12}
        | \bA[KS]IA[A-Z0-9]{16}
        | \beyJ[\w-]{8,}\.[\w-]{8,}\.
        | -----BEGIN[A-Z\ ]*PRIVATE\ KEY
        | hooks\.slack\.com/
        | (?i: \b(bearer|basic)\ [\w.=+/-]{12} | [;?&\ ](password|pwd|token|secret|api_?key|accountkey|sig)=[\w%] )",
    )
});
/// The part of a URL before its host. Over HTTP even a lone name is often a token.
static URL_CREDENTIALS: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(https?://)[^/ \t"']+@|([a-z0-9]://)[^/ \t"':@]*:[^/ \t"']*@"#));
/// A key and its quoted value, inside a line such as `registry = { url = "…", token = "…" }`.
static INLINE_ENTRY: LazyLock<Regex> = LazyLock::new(|| compile(r#"([A-Za-z_-]+)("? *[=:] *)("[^"]*"|'[^']*')"#));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The environment of a confined command.
pub struct Filtered {
    /// As `NAME=value` entries that each end in a NUL.
    pub entries: Vec<u8>,
    pub withheld_names: Vec<String>,
}

/// `is_replaced` names the variables that the sandbox sets itself.
pub fn filter_environment(host_env: &[u8], passed: &[WildMatch], is_replaced: impl Fn(&str) -> bool) -> Filtered {
    let entries: Vec<_> =
        host_env.split_inclusive(|byte| *byte == 0).map(|entry| (entry, String::from_utf8_lossy(entry))).collect();
    let variables =
        || entries.iter().filter_map(|(entry, text)| Some((*entry, text.trim_end_matches('\0').split_once('=')?)));
    let is_passed = |name: &str| passed.iter().any(|pattern| pattern.matches(name));
    // A secret is still one under another name. A path or a short word is too common to go by.
    let is_telling = |value: &&str| value.len() >= MIN_SECRET_BYTES && !value.starts_with('/');
    let named_secrets = variables().filter(|(_, (name, _))| is_secret_name(name) && !is_passed(name));
    let known_secrets: Vec<_> = named_secrets.map(|(_, (_, value))| value).filter(is_telling).collect();
    let has_secret = |name, value: &str| is_secret(name, value) || known_secrets.iter().any(|it| value.contains(it));

    let mut filtered = Filtered { entries: Vec::with_capacity(host_env.len()), withheld_names: Vec::new() };
    for (entry, (name, value)) in variables().filter(|(_, (name, _))| !is_replaced(name)) {
        let is_mirror = words(name).any(|word| MIRROR_WORDS.contains(&word.as_str()));
        let kept = if is_mirror { without_credentials(value) } else { value.into() };
        if is_passed(name) || !has_secret(name, value) {
            filtered.entries.extend(entry);
        } else if has_secret(name, &kept) {
            filtered.withheld_names.push(name.into());
            // git refuses to start if one of its numbered settings has no value.
            if name.starts_with("GIT_CONFIG_VALUE_") {
                filtered.entries.extend(format!("{name}=\0").bytes());
            }
        } else {
            filtered.entries.extend(format!("{name}={kept}\0").bytes());
        }
    }
    filtered
}

/// A settings file without its secrets. It works on lines, which suits INI, TOML and YAML alike.
pub fn filter_settings(text: &str) -> String {
    let blank_if_secret = |entry: &regex::Captures| match is_secret(&entry[1], &entry[3]) {
        true => format!("{}{}\"\"", &entry[1], &entry[2]),
        false => entry[0].to_owned(),
    };
    let filter_line = |line| {
        let line = without_credentials(line);
        let (key, value) = line.split_once('=').or_else(|| line.split_once(": ")).unwrap_or(("", &line));
        // In an `.npmrc`, the registry's address comes before the key.
        let name = key.rsplit(':').next().unwrap_or(key);
        let line = INLINE_ENTRY.replace_all(&line, blank_if_secret).into_owned();
        let has_secret = (is_secret_name(name) && !is_switch(value.trim())) || SECRET_VALUE.is_match(&line);
        Some(line).filter(|_| !has_secret)
    };
    text.split_inclusive('\n').filter_map(filter_line).collect()
}

fn is_secret(name: &str, value: &str) -> bool {
    (is_secret_name(name) && !is_switch(value)) || SECRET_VALUE.is_match(value) || URL_CREDENTIALS.is_match(value)
}

fn is_secret_name(name: &str) -> bool {
    let is_telling =
        |word: String| WORDS.contains(&word.as_str()) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    // `PWD` is the working folder, `GIT_CONFIG_KEY_0` names a setting, and a provider names a program.
    let is_known =
        name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") || words(name).any(|word| word.starts_with("provider"));
    !is_known && words(name).any(is_telling)
}

fn is_switch(value: &str) -> bool {
    ["", "0", "1", "true", "false", "yes", "no"].iter().any(|switch| value.eq_ignore_ascii_case(switch))
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|character: char| !character.is_ascii_alphabetic()).map(str::to_ascii_lowercase)
}

fn without_credentials(text: &str) -> Cow<'_, str> {
    URL_CREDENTIALS.replace_all(text, "$1$2")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn settings_stay_and_secrets_go(
            secret in "[a-zA-Z0-9]{8,30}",
            shapes in prop::collection::vec(prop::sample::select(vec![
                "//registry.example/:_authToken=SECRET", "_auth = \"SECRET\"", "; password=SECRET", "npmAuthToken: SECRET", "npmAuthIdent: me:SECRET",
                "index-url = https://me:SECRET@mirror.example/simple", "[url \"https://SECRET@example.com/\"]",
                "registry = { url = \"https://mirror.example\", token = \"SECRET\" }", "\textraHeader = X: SECRET",
            ]), 1..5),
            line_end in "\r?\n",
        ) {
            let plain = format!("registry=https://auth.example/npm/{line_end}");
            let lines = shapes.iter().map(|shape| shape.replace("SECRET", &secret) + &line_end + &plain);
            let filtered = filter_settings(&lines.collect::<String>());
            prop_assert!(!filtered.contains(&secret), "{}", filtered);
            prop_assert_eq!(filtered.matches(&plain).count(), shapes.len());
            prop_assert_eq!(filtered.matches("mirror.example").count(), shapes.concat().matches("mirror.example").count());
        }
    }
}
