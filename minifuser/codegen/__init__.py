"""From a fusion group to OpenCL C. It needs no device, and no text of the user's gets in."""

from minifuser.codegen.template import CodeTemplate, TemplateEnv, TemplateError

__all__ = ["CodeTemplate", "TemplateEnv", "TemplateError"]
