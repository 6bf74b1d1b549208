//! Turns the sentences of a zero-shot classifier into tokens, with the model's own tokeniser.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use tokenizers::Tokenizer;

use crate::nn::weights::Published;
use crate::util::error::{Error, InFile, Result};
use crate::util::files;

const TOKENISER: &str = "tokenizer.json";
const TOKENISER_CONFIG: &str = "tokenizer_config.json";
const TOKENISER_LIMIT: u64 = 256 << 20;
/// Far more tokens than any such model reads.
const MAX_CONTEXT: usize = 1 << 16;

/// How many tokens a model's sentences have.
#[derive(Clone, Copy)]
pub enum Context {
    /// Each is read as it is.
    AtMost(usize),
    /// Each is padded at its end to this length.
    Exactly(usize),
}

/// The tokens of each label's sentence, in the labels' order. None is empty, and no two are alike.
pub fn tokenise(
    prompts: &BTreeMap<String, String>,
    published: &Published,
    context: Context,
    candidate: &Path,
) -> Result<Vec<Vec<u32>>> {
    let path = published.file(TOKENISER)?;
    let bytes = files::read(&path, TOKENISER_LIMIT).in_file(&path)?;
    let mut tokeniser = Tokenizer::from_bytes(bytes).in_file(&path)?;
    tokeniser
        .with_padding(None)
        .with_truncation(None)
        .in_file(&path)?;
    let (Context::AtMost(limit) | Context::Exactly(limit)) = context;
    let limit = limit.min(MAX_CONTEXT);
    let padding = match context {
        Context::AtMost(_) => None,
        Context::Exactly(_) => Some(padding_token(&tokeniser, published, &path)?),
    };

    let mut sentences = Vec::new();
    for (label, prompt) in prompts {
        let fault =
            |cause: &str| Error::in_file(candidate, format!("the prompt for `{label}` {cause}"));
        let encoding = tokeniser.encode(prompt.as_str(), true).in_file(&path)?;
        let mut tokens = encoding.get_ids().to_vec();
        if prompt.trim().is_empty() || tokens.is_empty() {
            return Err(fault("is empty"));
        }
        if tokens.len() > limit {
            let count = tokens.len();
            return Err(fault(&format!(
                "has {count} tokens, and the model reads {limit}"
            )));
        }
        if let Some(padding) = padding {
            tokens.resize(limit, padding);
        }
        // They would tie on every image.
        if sentences.contains(&tokens) {
            return Err(fault("is to the model the same as another"));
        }
        sentences.push(tokens);
    }
    Ok(sentences)
}

/// The tokeniser's own padding. The model's `pad_token_id` is only a default, and may be another token.
fn padding_token(tokeniser: &Tokenizer, published: &Published, path: &Path) -> Result<u32> {
    let config: Value = published.json(TOKENISER_CONFIG)?;
    let token = &config["pad_token"];
    let text = token.as_str().or(token["content"].as_str());
    text.and_then(|text| tokeniser.token_to_id(text))
        .ok_or_else(|| {
            let cause = format!("{TOKENISER_CONFIG} names no `pad_token` that it has");
            Error::in_file(path, cause)
        })
}
