//! A value goes into an instruction as it is, and a text with its braces doubled comes out as it was.
#![no_main]

use tack_core::jobs::columns::Columns;
use tack_core::jobs::template::Template;

fn filled(template: &Template, values: &[String]) -> String {
    template.fill(values, usize::MAX).unwrap()
}

libfuzzer_sys::fuzz_target!(|input: (&str, Vec<(String, String)>)| {
    let instruction = input.0;
    let (headers, values): (Vec<_>, Vec<_>) = input.1.into_iter().unzip();
    let headers = Columns::new(&headers);
    let escaped = instruction.replace('{', "{{").replace('}', "}}");
    assert_eq!(filled(&Template::new(&escaped, &headers).unwrap(), &values), instruction);
    assert!(Template::names(&escaped).is_empty());

    // A mark stands for each value, so that it can be put in afterwards.
    let mark = |index: usize| char::from_u32(0x10_0000 + index as u32).unwrap();
    if let Ok(template) = Template::new(instruction, &headers)
        && instruction.chars().all(|character| character < mark(0))
    {
        let marked = filled(&template, &Vec::from_iter((0..values.len()).map(|index| mark(index).to_string())));
        let value_of = |it: char| (it as usize).checked_sub(0x10_0000).map_or(it.to_string(), |at| values[at].clone());
        assert_eq!(filled(&template, &values), marked.chars().map(value_of).collect::<String>());
    }
});
