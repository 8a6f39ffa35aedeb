//! Erases TypeScript's types in place. Enums and parameter properties, which exist at run time, are written out.

use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};
use oxc_syntax::keyword::is_reserved_keyword;
use oxc_syntax::scope::ScopeFlags;

use super::Mistake;
use super::edits::Edits;

const MODIFIERS: [&str; 6] = ["public", "private", "protected", "readonly", "override", "abstract"];

/// Returns whether some of the erased types look more like comparisons, as in `f(a < b, c > (d))`.
pub fn erase(program: &Program, edits: &mut Edits) -> Result<bool, Mistake> {
    let mut eraser = Eraser { edits, mistake: None, may_be_comparisons: false };
    eraser.visit_program(program);
    eraser.mistake.map_or(Ok(eraser.may_be_comparisons), Err)
}

pub fn imports_only_types(import: &ImportDeclaration) -> bool {
    let is_type = |it: &_| matches!(it, ImportDeclarationSpecifier::ImportSpecifier(it) if it.import_kind.is_type());
    import.import_kind.is_type()
        || import.specifiers.as_ref().is_some_and(|all| !all.is_empty() && all.iter().all(is_type))
}

fn declares_only_types(statement: &Statement) -> bool {
    let is_type = |declaration: &Declaration| match declaration {
        Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) => true,
        Declaration::FunctionDeclaration(function) => function.body.is_none(),
        other => other.declare(),
    };
    match statement {
        Statement::ImportDeclaration(import) => imports_only_types(import),
        Statement::ExportNamedDeclaration(export) => match &export.declaration {
            Some(declaration) => is_type(declaration),
            None => export.export_kind.is_type(),
        },
        Statement::ExportDefaultDeclaration(export) => {
            matches!(export.declaration, ExportDefaultDeclarationKind::TSInterfaceDeclaration(_))
        }
        other => other.as_declaration().is_some_and(is_type),
    }
}

struct Eraser<'e, 's> {
    edits: &'e mut Edits<'s>,
    mistake: Option<Mistake>,
    may_be_comparisons: bool,
}

impl Eraser<'_, '_> {
    fn refuse(&mut self, span: Span, message: &str) {
        self.mistake.get_or_insert(Mistake { message: message.into(), offset: span.start as usize });
    }

    /// Erases the `?` or `!` that follows a name.
    fn erase_mark(&mut self, after: u32) {
        if let Some(found) = self.edits.script[after as usize..].find(['?', '!']) {
            self.edits.erase(Span::sized(after + found as u32, 1));
        }
    }

    /// Erases TypeScript's modifiers between `start` and the name at `end`.
    fn erase_modifiers(&mut self, start: u32, end: u32) {
        let mut at = start;
        for word in self.edits.text(start, end).split(|character: char| character.is_ascii_whitespace()) {
            if MODIFIERS.contains(&word) {
                self.edits.erase(Span::sized(at, word.len() as u32));
            }
            at += word.len() as u32 + 1;
        }
    }

    /// Erases what `outer` has after `inner`, such as `as T`.
    fn keep_only<'a>(&mut self, inner: &Expression<'a>, outer: Span) {
        self.visit_expression(inner);
        self.edits.replace(inner.span().end, outer.end, "");
    }

    /// Makes a constructor assign each parameter that has a modifier to `this`.
    fn assign_parameter_properties(&mut self, constructor: &Function) {
        let properties = constructor.params.items.iter().filter(|parameter| parameter.has_modifier());
        let names = properties.filter_map(|parameter| parameter.pattern.get_identifier_name());
        let assignments: String = names.map(|name| format!(";this.{name} = {name};")).collect();
        let Some(body) = constructor.body.as_ref().filter(|_| !assignments.is_empty()) else { return };
        let calls_super = |it: &&Statement| matches!(it, Statement::ExpressionStatement(it) if it.expression.is_super_call_expression());
        let at = body.statements.iter().find(calls_super).map_or(body.span.start + 1, |call| call.span().end);
        self.edits.insert(at, assignments);
    }
}

impl<'a> Visit<'a> for Eraser<'_, '_> {
    fn visit_statement(&mut self, it: &Statement<'a>) {
        let Span { start, end, .. } = it.span();
        if declares_only_types(it) {
            return self.edits.replace(start, end, ";");
        }
        walk::walk_statement(self, it);
        // Without its closing type, a statement could run on into a next line that starts with a bracket.
        if self.edits.has_just_erased(end) {
            self.edits.insert(end, ";");
        }
    }

    fn visit_ts_type_annotation(&mut self, it: &TSTypeAnnotation<'a>) {
        self.edits.erase(it.span);
    }

    fn visit_ts_type_parameter_declaration(&mut self, it: &TSTypeParameterDeclaration<'a>) {
        self.edits.erase(it.span);
    }

    fn visit_ts_type_parameter_instantiation(&mut self, it: &TSTypeParameterInstantiation<'a>) {
        self.may_be_comparisons |= self.edits.text(0, it.span.start).ends_with(' ');
        self.edits.erase(it.span);
    }

    fn visit_ts_as_expression(&mut self, it: &TSAsExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_satisfies_expression(&mut self, it: &TSSatisfiesExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_non_null_expression(&mut self, it: &TSNonNullExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_type_assertion(&mut self, it: &TSTypeAssertion<'a>) {
        // The brackets keep `<T>{}` an object, and keep it with a `return` on the line before.
        self.edits.replace(it.span.start, it.expression.span().start, "(");
        self.visit_expression(&it.expression);
        self.edits.insert(it.span.end, ")");
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if it.definite {
            self.erase_mark(it.id.span().end);
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_formal_parameter(&mut self, it: &FormalParameter<'a>) {
        if it.has_modifier() {
            self.erase_modifiers(it.span.start, it.pattern.span().start);
        }
        if it.optional {
            self.erase_mark(it.pattern.span().end);
        }
        walk::walk_formal_parameter(self, it);
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        if let Some(this) = &it.this_param {
            let first =
                it.params.items.first().map(|first| first.span).or(it.params.rest.as_ref().map(|rest| rest.span));
            self.edits.replace(this.span.start, first.map_or(it.params.span.end - 1, |first| first.start), "");
        }
        walk::walk_function(self, it, flags);
    }

    // JavaScript allows no line break after `async` or before `=>`, so the brackets move to where the types were.
    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let parameters = it.params.span;
        if let Some(types) = &it.type_parameters {
            self.edits.replace(types.span.start, parameters.start + 1, "(");
        }
        if let Some(returned) = &it.return_type {
            self.edits.replace(parameters.end - 1, returned.span.end, "");
            self.edits.insert(returned.span.end, ")");
        }
        self.visit_formal_parameters(&it.params);
        match it.get_expression() {
            Some(body) => self.visit_expression(body),
            None => self.visit_function_body(&it.body),
        }
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        if it.r#abstract {
            self.edits.replace(it.span.start, it.span.start + "abstract".len() as u32, "");
        }
        if let Some(first) = it.implements.first() {
            let keyword = self.edits.text(it.span.start, first.span.start).rfind("implements").unwrap_or_default();
            self.edits.replace(it.span.start + keyword as u32, it.body.span.start, "");
        }
        walk::walk_class(self, it);
    }

    fn visit_class_element(&mut self, it: &ClassElement<'a>) {
        let Span { start, end, .. } = it.span();
        let (key, has_mark) = match it {
            ClassElement::MethodDefinition(method) if method.value.body.is_some() => {
                self.assign_parameter_properties(&method.value);
                (method.key.span(), method.optional)
            }
            ClassElement::PropertyDefinition(property) if !property.declare && !property.r#type.is_abstract() => {
                (property.key.span(), property.optional || property.definite)
            }
            ClassElement::StaticBlock(_) | ClassElement::AccessorProperty(_) => {
                return walk::walk_class_element(self, it);
            }
            _ => return self.edits.replace(start, end, ";"),
        };
        self.erase_modifiers(start, key.start);
        if has_mark {
            self.erase_mark(key.end);
        }
        walk::walk_class_element(self, it);
        if it.is_property() && !self.edits.text(start, end).ends_with(';') {
            self.edits.insert(end, ";");
        }
    }

    fn visit_ts_enum_declaration(&mut self, it: &TSEnumDeclaration<'a>) {
        let name = it.id.name;
        let mut text = format!("var {name} = {name} ?? {{}}; (($enum, $value) => {{");
        let mut cursor = it.span.start;
        for member in &it.body.members {
            match &member.initializer {
                Some(value) => {
                    self.edits.replace(cursor, value.span().start, text + "$value = (");
                    self.visit_expression(value);
                }
                None => self.edits.replace(cursor, member.span.end, text + "$value = ($value + 1"),
            }
            cursor = member.span.end;
            let written = self.edits.text(member.id.span().start, member.id.span().end);
            let is_identifier = matches!(member.id, TSEnumMemberName::Identifier(_));
            let key = if is_identifier { format!("'{written}'") } else { written.into() };
            text = format!("); $enum[{key}] = $value; if (typeof $value !== 'string') $enum[$value] = {key};");
            // Later members may use this one by its bare name.
            if is_identifier && !is_reserved_keyword(written) {
                text += &format!("const {written} = $value;");
            }
        }
        self.edits.replace(cursor, it.span.end, format!("{text} }})({name}, -1);"));
    }

    fn visit_ts_module_declaration(&mut self, it: &TSModuleDeclaration<'a>) {
        self.refuse(it.span, "A script cannot have a namespace. Declare its members at the top level.");
    }

    fn visit_decorator(&mut self, it: &Decorator<'a>) {
        self.refuse(it.span, "A script cannot have decorators. Call the function instead.");
    }
}
