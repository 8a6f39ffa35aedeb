//! String comparison for `Intl.Collator`. It runs in the worker, because a sort compares too often to ask the host.

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{Collator, CollatorPreferences};
use icu_locale_core::Locale;
use rquickjs::{Ctx, Exception, Function, Object, Result};

/// Makes a function that compares two strings as the host's `Intl.Collator` with these resolved options does.
pub fn comparer<'js>(ctx: Ctx<'js>, resolved: Object<'js>) -> Result<Function<'js>> {
    let text = |key: &str| resolved.get::<_, String>(key);
    let range_error = |error: &dyn ToString| Exception::throw_range(&ctx, &error.to_string());

    let locale = Locale::try_from_str(&text("locale")?).map_err(|error| range_error(&error))?;
    let mut preferences = CollatorPreferences::from(&locale);
    if let Ok(collation) = icu_locale_core::extensions::unicode::Value::try_from_str(&text("collation")?) {
        preferences.collation_type = (&collation).try_into().ok();
    }
    preferences.numeric_ordering =
        Some(if resolved.get("numeric")? { CollationNumericOrdering::True } else { CollationNumericOrdering::False });
    preferences.case_first = Some(match text("caseFirst")?.as_str() {
        "upper" => CollationCaseFirst::Upper,
        "lower" => CollationCaseFirst::Lower,
        _ => CollationCaseFirst::False,
    });

    let mut options = CollatorOptions::default();
    (options.strength, options.case_level) = match text("sensitivity")?.as_str() {
        "base" => (Some(Strength::Primary), None),
        "accent" => (Some(Strength::Secondary), None),
        "case" => (Some(Strength::Primary), Some(CaseLevel::On)),
        _ => (Some(Strength::Tertiary), None),
    };
    options.alternate_handling = Some(if resolved.get("ignorePunctuation")? {
        AlternateHandling::Shifted
    } else {
        AlternateHandling::NonIgnorable
    });

    let collator = Collator::try_new(preferences, options).map_err(|error| range_error(&error))?;
    Function::new(ctx.clone(), move |left: rquickjs::String<'js>, right: rquickjs::String<'js>| -> Result<i32> {
        Ok(collator.compare_utf8(left.to_cstring()?.as_bytes(), right.to_cstring()?.as_bytes()) as i32)
    })
}
