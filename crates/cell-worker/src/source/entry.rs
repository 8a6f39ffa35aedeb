//! Finds what a script means to run and to show, when it does not say so as a module would: it returns at its top
//! level, only defines a function, or ends with a call that it does not await.

use std::collections::HashSet;

use oxc_ast::ast::{
    Declaration, ExportDefaultDeclarationKind, Expression, Function, IdentifierReference, Program, ReturnStatement,
    Statement,
};
use oxc_ast_visit::Visit;
use oxc_span::GetSpan;
use oxc_syntax::scope::ScopeFlags;

use super::edits::Edits;

/// Whether the module's default export is called once the module has run.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Never,
    /// Only if the module has had no effect. Otherwise it may have called the function itself.
    IfIdle,
    Always,
}

pub fn arrange(program: &Program, edits: &mut Edits) -> Entry {
    let end = edits.script.len() as u32;
    // Function declarations are hoisted, so they may follow the statement that runs last.
    let runs = |it: &&Statement| !matches!(it, Statement::EmptyStatement(_) | Statement::FunctionDeclaration(_));
    let last = program.body.iter().rfind(runs);
    let last =
        last.and_then(|last| if let Statement::ExpressionStatement(it) = last { Some(&it.expression) } else { None });
    if let Some(last) = last
        && let Some(call) = started_work(last, program)
    {
        edits.replace(last.span().start, call.span().start, ";await ");
    }
    if let Some(entry) = default_export(program) {
        return entry;
    }

    let mut returns = Returns(false);
    returns.visit_program(program);
    if returns.0 {
        wrap_in_function(program, edits);
        Entry::Always
    } else if let Some(value) = last.filter(|last| last.without_parentheses().is_function() || is_only_a_value(last)) {
        edits.insert(value.span().start, ";export default ");
        let names_a_function = functions(program).any(|(name, _)| value.is_specific_id(name));
        if names_a_function { Entry::IfIdle } else { Entry::Always }
    } else if let Some(name) = uncalled_function(program) {
        edits.insert(end, format!("\n;export default {name}"));
        Entry::IfIdle
    } else {
        Entry::Never
    }
}

fn default_export(program: &Program) -> Option<Entry> {
    program.body.iter().find_map(|statement| match statement {
        Statement::ExportDefaultDeclaration(export) => Some(match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                let is_used = function.id.as_ref().is_some_and(|id| used_names(program).contains(id.name.as_str()));
                if is_used { Entry::IfIdle } else { Entry::Always }
            }
            ExportDefaultDeclarationKind::Identifier(_) => Entry::IfIdle,
            ExportDefaultDeclarationKind::ClassDeclaration(_) => Entry::Never,
            _ => Entry::Always,
        }),
        Statement::ExportNamedDeclaration(export) => {
            export.specifiers.iter().any(|it| it.exported.name() == "default").then_some(Entry::IfIdle)
        }
        _ => None,
    })
}

/// Makes the script the body of the default export. An import stays outside, so that the engine refuses it by name.
fn wrap_in_function(program: &Program, edits: &mut Edits) {
    let mut opening = String::new();
    for statement in &program.body {
        match statement {
            Statement::ImportDeclaration(import) if !super::types::imports_only_types(import) => {
                opening += &format!("import {};", edits.text(import.source.span.start, import.source.span.end));
                edits.erase(import.span);
            }
            Statement::ExportNamedDeclaration(export) => {
                let end = export.declaration.as_ref().map_or(export.span.end, |declaration| declaration.span().start);
                edits.replace(export.span.start, end, ";");
            }
            _ => {}
        }
    }
    program.hashbang.iter().for_each(|hashbang| edits.erase(hashbang.span));
    edits.prepend(opening + "export default async () => {");
    edits.insert(edits.script.len() as u32, "\n}");
}

/// The call that an expression makes, if the script's author expects its promise to be waited for, as Node would.
fn started_work<'a>(expression: &'a Expression<'a>, program: &Program) -> Option<&'a Expression<'a>> {
    let work = match expression {
        Expression::UnaryExpression(void) if void.operator.is_void() => &void.argument,
        other => other,
    };
    let Expression::CallExpression(call) = work.without_parentheses() else { return None };
    let is_awaited = match call.callee.without_parentheses() {
        Expression::Identifier(callee) => functions(program).any(|(name, _)| name == callee.name.as_str()),
        Expression::StaticMemberExpression(member) => {
            matches!(member.property.name.as_str(), "then" | "catch" | "finally")
        }
        callee => callee.is_function(),
    };
    is_awaited.then_some(work)
}

/// Whether an expression has no effect, so that a script can end with it only to show it.
fn is_only_a_value(expression: &Expression) -> bool {
    match expression.without_parentheses() {
        Expression::Identifier(_)
        | Expression::ArrayExpression(_)
        | Expression::ObjectExpression(_)
        | Expression::TemplateLiteral(_)
        | Expression::BinaryExpression(_) => true,
        other => other.is_member_expression(),
    }
}

/// The function that a script defines and means to be called: `main`, or the only thing that it has besides types.
fn uncalled_function<'a>(program: &'a Program<'a>) -> Option<&'a str> {
    let is_alone = program.body.iter().filter(|statement| !statement.is_typescript_syntax()).count() == 1;
    let (name, _) = functions(program).find(|(name, needs_input)| !needs_input && (is_alone || *name == "main"))?;
    (!used_names(program).contains(name)).then_some(name)
}

/// Each function that is declared at the top level: its name, and whether it has a parameter without a default.
fn functions<'a>(program: &'a Program<'a>) -> impl Iterator<Item = (&'a str, bool)> {
    program.body.iter().filter_map(|statement| {
        let declaration = match statement {
            Statement::ExportNamedDeclaration(export) => export.declaration.as_ref(),
            other => other.as_declaration(),
        };
        let (name, parameters) = match (statement, declaration) {
            (Statement::ExportDefaultDeclaration(export), _) => match &export.declaration {
                ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                    (function.id.as_ref()?.name, &function.params)
                }
                _ => return None,
            },
            (_, Some(Declaration::FunctionDeclaration(function))) if function.body.is_some() => {
                (function.id.as_ref()?.name, &function.params)
            }
            (_, Some(Declaration::VariableDeclaration(variables))) => {
                let variable = variables.declarations.first()?;
                match variable.init.as_ref()? {
                    Expression::ArrowFunctionExpression(arrow) => (variable.id.get_identifier_name()?, &arrow.params),
                    Expression::FunctionExpression(function) => (variable.id.get_identifier_name()?, &function.params),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some((name.as_str(), parameters.items.iter().any(|it| it.initializer.is_none() && !it.optional)))
    })
}

fn used_names<'a>(program: &Program<'a>) -> HashSet<&'a str> {
    let mut names = UsedNames(HashSet::new());
    names.visit_program(program);
    names.0
}

struct UsedNames<'a>(HashSet<&'a str>);

impl<'a> Visit<'a> for UsedNames<'a> {
    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        self.0.insert(identifier.name.as_str());
    }
}

/// Whether there is a `return` outside every function.
struct Returns(bool);

impl<'a> Visit<'a> for Returns {
    fn visit_return_statement(&mut self, _: &ReturnStatement<'a>) {
        self.0 = true;
    }

    fn visit_function(&mut self, _: &Function<'a>, _: ScopeFlags) {}

    fn visit_expression(&mut self, _: &Expression<'a>) {}
}
