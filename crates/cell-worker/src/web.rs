//! The native half of the web platform's globals, such as `URL` and `crypto`. Their JavaScript is in `web/`, and each
//! file is evaluated only when a script first uses one of its globals. Bytes cross as base64.

use std::sync::LazyLock;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::Encoding;
use serde_json::json;
use sha2::Digest;
use url::{Url, form_urlencoded, quirks};

/// Does an operation for the JavaScript in `web/`. `None` means that the input is not valid.
pub fn operate(operation: &str, input: &str) -> Option<String> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let bytes = || BASE64_STANDARD.decode(input).ok();
    let (operation, argument) = operation.split_once(' ').unwrap_or((operation, ""));
    Some(match operation {
        "source" => crate::engine::with_numbers(source(input)?),
        "now" => (START.elapsed().as_secs_f64() * 1000.0).to_string(),
        "random" => {
            let mut random = vec![0; input.parse().ok()?];
            getrandom::fill(&mut random).ok()?;
            BASE64_STANDARD.encode(random)
        }
        "digest" => BASE64_STANDARD.encode(digest(argument, &bytes()?)?),
        "encode" => BASE64_STANDARD.encode(input),
        "encoding" => Encoding::for_label_no_replacement(input.as_bytes())?.name().to_lowercase(),
        "decode" => Encoding::for_label(argument.as_bytes())?.decode_without_bom_handling(&bytes()?).0.into_owned(),
        "decode-strictly" => Encoding::for_label(argument.as_bytes())?
            .decode_without_bom_handling_and_without_replacement(&bytes()?)?
            .into_owned(),
        "parse-url" => {
            let (text, base): (String, Option<String>) = serde_json::from_str(input).ok()?;
            let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
            parts_of(&Url::options().base_url(base.as_ref()).parse(&text).ok()?)
        }
        "change-url" => {
            let (href, value): (String, String) = serde_json::from_str(input).ok()?;
            parts_of(&changed(Url::parse(&href).ok()?, argument, &value))
        }
        "parse-query" => json!(Vec::from_iter(form_urlencoded::parse(input.as_bytes()))).to_string(),
        "write-query" => {
            let pairs: Vec<(String, String)> = serde_json::from_str(input).ok()?;
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        }
        _ => return None,
    })
}

fn source(file: &str) -> Option<&'static str> {
    Some(match file {
        "buffer" => include_str!("web/buffer.js"),
        "clone" => include_str!("web/clone.js"),
        "console" => include_str!("web/console.js"),
        "crypto" => include_str!("web/crypto.js"),
        "encoding" => include_str!("web/encoding.js"),
        "timing" => include_str!("web/timing.js"),
        "url" => include_str!("web/url.js"),
        _ => return None,
    })
}

fn digest(algorithm: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    Some(match algorithm {
        "SHA1" => sha1::Sha1::digest(bytes).to_vec(),
        "SHA256" => sha2::Sha256::digest(bytes).to_vec(),
        "SHA384" => sha2::Sha384::digest(bytes).to_vec(),
        "SHA512" => sha2::Sha512::digest(bytes).to_vec(),
        _ => return None,
    })
}

/// Sets one part of a URL. As the standard says, a value that does not fit leaves the URL as it is.
fn changed(mut url: Url, part: &str, value: &str) -> Url {
    match part {
        "protocol" => _ = quirks::set_protocol(&mut url, value),
        "username" => _ = quirks::set_username(&mut url, value),
        "password" => _ = quirks::set_password(&mut url, value),
        "host" => _ = quirks::set_host(&mut url, value),
        "hostname" => _ = quirks::set_hostname(&mut url, value),
        "port" => _ = quirks::set_port(&mut url, value),
        "pathname" => quirks::set_pathname(&mut url, value),
        "search" => quirks::set_search(&mut url, value),
        "hash" => quirks::set_hash(&mut url, value),
        _ => {}
    }
    url
}

fn parts_of(url: &Url) -> String {
    json!({
        "href": quirks::href(url),
        "origin": quirks::origin(url),
        "protocol": quirks::protocol(url),
        "username": quirks::username(url),
        "password": quirks::password(url),
        "host": quirks::host(url),
        "hostname": quirks::hostname(url),
        "port": quirks::port(url),
        "pathname": quirks::pathname(url),
        "search": quirks::search(url),
        "hash": quirks::hash(url),
    })
    .to_string()
}
