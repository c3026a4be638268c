import pytest

from housecall.integrations.worlds.host import WorldHost


@pytest.mark.parametrize("way", ["mcp", "functions"])
async def test_pydantic_ai_with_a_scripted_model_works_in_the_workplace(way):
    # Here, or every worker would spend seconds on it.
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    offered, told = {}, []
    script = [
        ToolCallPart("jira_add_comment", {"issueKey": "SHOP-999", "body": "Fixed"}),
        ToolCallPart("jira_add_comment", {"issueKey": "SHOP-101", "body": "Fixed"}),
        TextPart("Done"),
    ]

    def scripted(messages, info):
        offered.update({tool.name: tool.parameters_json_schema for tool in info.function_tools})
        told.append(str(messages[-1].parts[-1].content))
        return ModelResponse(parts=[script.pop(0)])

    async with WorldHost("workplace") as stage:
        with stage.fresh() as world:
            if way == "mcp":
                agent = Agent(FunctionModel(scripted), toolsets=[MCPToolset((await world.serve()).mcp_url)])
            else:
                agent = Agent(FunctionModel(scripted), tools=list(world.functions().values()))
            assert (await agent.run("Comment on the VAT bug")).output == "Done"

    for name, _, schema in world.tools:
        assert offered[name].get("required") == schema.get("required")
        described = {key: each.get("description") for key, each in offered[name]["properties"].items()}
        assert described == {key: each.get("description") for key, each in schema["properties"].items()}
    assert "There is no record in jira_issues with id SHOP-999" in told[1]
    assert [(change.id, change.after["comments"]) for change in world.record().changes] == [("SHOP-101", ["Fixed"])]
