//! What a model is told about the subagent tools.

use serde_json::{Value, json};

use super::Definition;
use crate::agents::Config;

pub fn definitions(config: &Config) -> Vec<Definition> {
    let target = json!({ "type": "string", "description": "An agent's id or path." });
    let text = json!({ "type": "string" });
    let flag = |description: &str| json!({ "type": "boolean", "description": description });
    let spawn = format!(
        "Starts a subagent on a task and returns its id and path at once. Its outcome reaches you by itself.\n{}",
        config.describe_models()
    );
    vec![
        define(
            "spawn_agent",
            spawn.trim_end(),
            &["message"],
            json!({
                "message": { "type": "string", "description": "The whole task." },
                "task_name": { "type": "string", "description": "Its name in paths: a-z, 0-9 and _." },
                "agent_type": { "type": "string", "description": config.describe_roles() },
                "model": text,
                "reasoning_effort": text,
                "fork_context": flag("Let it see this conversation so far."),
            }),
        ),
        define(
            "send_message",
            "Sends a message to an agent. A running one gets it after its turn; a finished one starts again.",
            &["target", "message"],
            json!({ "target": target, "message": text, "interrupt": flag("Stop its turn first.") }),
        ),
        define(
            "wait_agent",
            "Waits until one of the agents has finished or mail arrives. Returns their statuses and the mail.",
            &[],
            json!({
                "targets": { "type": "array", "items": target, "description": "Default: all of your children." },
                "timeout_ms": { "type": "integer", "description": "Default 30000; at most an hour." },
            }),
        ),
        define(
            "close_agent",
            "Shuts down an agent and its descendants. Returns the status that it had.",
            &["target"],
            json!({ "target": target }),
        ),
        define("list_agents", "Lists the tree of agents, with their statuses.", &[], json!({})),
    ]
}

fn define(name: &'static str, description: &str, required: &[&str], properties: Value) -> Definition {
    let input_schema =
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    Definition { name, description: description.to_owned(), input_schema }
}
