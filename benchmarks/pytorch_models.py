"""PyTorch models, each with its inputs. The last two are downloaded from Hugging Face."""

import torch
from torch import nn


def mlp():
    layers = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    return nn.Sequential(*layers), [torch.randn(256, 784)]


def lstm_cell():
    return nn.LSTMCell(256, 256), [torch.randn(128, 256), tuple(torch.randn(2, 128, 256))]


def convolution():
    layers = nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)
    layers[1].running_mean.normal_()
    layers[1].running_var.uniform_(0.5, 2)
    return nn.Sequential(*layers), [torch.randn(8, 32, 56, 56)]


def encoder_layer():
    return nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), [torch.randn(8, 128, 256)]


class Pretrained(nn.Module):
    """It returns only the first result, and takes the tokens and their mask by position."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, mask):
        return self.model(input_ids=tokens, attention_mask=mask, use_cache=False)[0]


def distilgpt2():
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return Pretrained(model), [torch.randint(50_000, (1, 128)), None]


def minilm():
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    mask = torch.arange(64) < torch.randint(16, 65, (8, 1))  # Sentences of different lengths.
    return Pretrained(model), [torch.randint(30_000, (8, 64)), mask.long()]


SMALL = (mlp, lstm_cell, convolution, encoder_layer)
PRETRAINED = (distilgpt2, minilm)
