#include "answers.hpp"

// test_schemas.py checks many more against another validator.

namespace godwit::grammar {
namespace {

void expect_schema(const std::string& schema, const Texts& valid, const Texts& invalid) {
  expect_language(Grammar::json_schema(schema), valid, invalid);
}

void expect_refusal(const std::string& schema, std::initializer_list<std::string_view> parts) {
  expect_fault(Grammar::json_schema(schema), parts, ErrorCode::Unsupported);
}

TEST(Schema, AnyValueIsStrictJson) {
  expect_schema("true",
                {"null", "-0.5E+10", R"("\u0041\/\ud83e\udd86é")", R"({"a": [1, {}], "": false})",
                 "[\n\t1,\n  2\n]", "[ ]"},
                {"01", "1.", "+1", "1e999", "[1,]", "{a:1}", "\"\n\"", R"("\x")", R"("\ud83e")",
                 "\"\xC0\x80\"", " 1", "[\n\n]", "[  ]", "[\n" + times(65, " ") + "]"});
  EXPECT_EQ(outcome(Grammar::json_schema("{}"), "12"), "may end");
  EXPECT_EQ(outcome(Grammar::json_object(), "{}"), "complete");
}

TEST(Schema, PropertiesComeInTheirOrder) {
  const std::string properties = R"("properties": {"z": {}, "é": {}, "a": {}}, "required": ["é"])";
  expect_schema("{" + properties + "}", {R"({"é":1})", R"({"z":1,"\u00E9":1,"a":1})"},
                {"{}", R"({"z":1})", R"({"é":1,"z":1})", R"({"é":1,})", R"({"é":1,"b":1})", "1"});
  expect_schema("{" + properties + R"(, "additionalProperties": {"type": "null"}})",
                {R"({"é":1,"b":null,"zz":null})"},
                {R"({"é":1,"b":1})", R"({"é":1,"\u00e9":null})", R"({"é":1,"z":null})"});
  expect_schema(R"({"type": "object", "required": ["k"]})", {R"({"k":1,"l":2})"}, {"{}"});
  expect_schema(
      R"({"type": "object", "propertyNames": {"enum": ["a", "b", "c"]}, "minProperties": 1, "maxProperties": 2})",
      {R"({"b":1,"a":2})"}, {"{}", R"({"d":1})", R"({"a":1,"b":2,"c":3})"});
}

TEST(Schema, CountsItemsAndCharacters) {
  expect_schema(
      R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}, "minItems": 1, "maxItems": 3})",
      {"[1]", "[1,2]", "[1,2,3]"}, {"[]", "[2]", "[1,3]", "[1,2,3,3]"});
  expect_schema(R"({"items": [{}], "additionalItems": false})", {"[]", "[1]"}, {"[1,2]"});
  expect_schema(R"({"type": "string", "minLength": 2, "maxLength": 2})",
                {R"("龘\n")", R"("\ud83e\udd86a")"}, {R"("龘")", R"("abc")"});
  expect_schema(R"({"type": "string", "maxLength": 2000000000})", {R"("abc")"}, {});
}

TEST(Schema, PatternsAreSearchedFor) {
  expect_schema(R"({"pattern": "b+"})", {R"("abc")", "1"}, {R"("ac")"});
  expect_schema(R"({"pattern": "^a|\"$", "maxLength": 2})", {R"("ax")", R"("x\"")"},
                {R"("xa")", R"("axx")", R"("x"")"});
}

TEST(Schema, KnowsTheCommonFormats) {
  const auto format = [](const std::string& name, Texts valid, Texts invalid) {
    for (Texts* texts : {&valid, &invalid}) {
      for (std::string& text : *texts) text = fmt::format("\"{}\"", text);
    }
    expect_schema(R"({"format": ")" + name + "\"}", valid, invalid);
  };
  format("date", {"2024-02-29", "2000-02-29", "0001-12-31"},
         {"2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"});
  format("date-time", {"2024-01-01T23:59:59.5+05:30"},
         {"2024-01-01T24:00:00Z", "2024-01-01T00:00:00"});
  format("duration", {"P1Y2DT3M", "PT5S", "P2W"}, {"P", "PT", "P1S"});
  format("email", {"a.b+c@d-e.org"}, {"a@b", "a..b@c.org"});
  format("hostname", {"a-b.c"}, {"-a", times(64, "a"), times(127, "a.") + "a"});
  format("ipv4", {"0.10.199.255"}, {"1.2.3.256", "01.2.3.4"});
  format("ipv6", {"::", "1::", "1:2:3:4:5:6:7:8", "fe80::1:2", "::ffff:1.2.3.4"},
         {"1::2::3", "1:2:3:4:5:6:7::8"});
  format("uri", {"https://u@a.org:80/b%20c?d=e#f", "urn:a:b"}, {"/a", "http://a b"});
  format("uri-reference", {"../a?b", "a:b"}, {"1:b"});
  format("uuid4", {"123e4567-E89b-42d3-a456-426614174000"},
         {"123e4567-e89b-12d3-a456-426614174000"});
  expect_schema(R"({"type": "integer", "format": "int32"})", {"1"}, {});
}

TEST(Schema, IntegerRangesAreExact) {
  for (const int least : {-120, -100, -9, -1, 0, 1, 10, 99}) {
    for (const int most : {least + 1, least + 10, 101}) {
      const Grammar grammar = Grammar::json_schema(fmt::format(
          R"({{"type": "integer", "minimum": {}, "exclusiveMaximum": {}}})", least, most));
      for (int value = -130; value <= 130; ++value) {
        const Texts text{std::to_string(value)};
        const bool inside = least <= value && value < most;
        expect_language(grammar, inside ? text : Texts(), inside ? Texts{"-0", "00"} : text);
      }
    }
  }
  expect_schema(R"({"type": "integer", "minimum": 0.5, "maximum": 18446744073709551615})",
                {"1", "18446744073709551615"}, {"0", "18446744073709551616"});
  expect_schema(R"({"multipleOf": 7})", {"0", "-14", "7007"}, {"8", "7.5"});
}

TEST(Schema, BoundsFractions) {
  expect_schema(R"({"minimum": -1.25, "exclusiveMaximum": 10})",
                {"-1.25", "-1.2500", "-1.2", "-1", "0", "9.999", "1.5e-07"},
                {"-1.251", "-1.3", "10", "10.0", "9.99999999999999999999", "1e+20"});
  expect_schema(R"({"exclusiveMinimum": 0})", {"0.001", "1e-300", "1e+20"}, {"0", "0.0", "-1e-07"});
}

TEST(Schema, BoundsHoldExactlyInScientificForm) {
  expect_schema(R"({"minimum": 2.5e-5, "exclusiveMaximum": 3000})",
                {"2.5e-05", "2.51e-5", "3e-05", "1e-4", "1e0", "1e3", "2.99E+3"},
                {"2.49e-05", "9e-06", "3e3", "2.99999999999999999999e3", "1e4", "-3e-05"});
  expect_schema(R"({"exclusiveMinimum": -2e-7, "maximum": -1.5e-7})", {"-1.5e-07", "-1.9e-07"},
                {"-2e-07", "-1.4e-07", "1.6e-07", "-1.6e-08"});
  expect_schema(R"({"type": "number", "multipleOf": 5})", {"10", "10.0"}, {"10.5", "11.0"});
  expect_schema(fmt::format(R"({{"multipleOf": {}}})", kMostDivisor), {"100000"}, {"100001"});
}

TEST(Schema, TakesWhatZodAndPydanticWrite) {
  expect_schema(R"({"anyOf": [{"not": {}}, {"type": "null"}]})", {"null"}, {"1"});
  expect_schema(R"({"pattern": "^(?!\\.)(?!.*\\.\\.)[a-z.]*[a-z]@[a-z]+$"})", {R"("a.b@c")"},
                {R"(".a@c")", R"("a..b@c")", R"("a")"});
  expect_schema(R"({"pattern": "^(?!^[-+.]*$)[+-]?\\d*\\.?\\d*$", "maxLength": 4})",
                {R"("-1.5")", R"(".5")"}, {R"("-.")", R"("")", R"("12345")"});
  expect_schema(R"({"pattern": "^(?=.*\\d)a"})", {R"("ab1c")"}, {R"("ab")", R"("1a")"});
  expect_schema(R"({"pattern": "^[\\w\\W][\\s\\S]$"})", {R"("é\u3000")"}, {R"("a")"});
  const auto pet = [](const std::string& kind, const std::string& colour) {
    return R"({"type": "object", "required": ["k", "c"], "properties": {"k": {"const": )" + kind +
           R"(}, "c": {"const": )" + colour + "}}}";
  };
  const std::string cats = R"({"oneOf": [)" + pet("1", "1") + "," + pet("1", "2") + "]}";
  expect_schema(R"({"oneOf": [)" + cats + "," + pet("2", "1") + "]}",
                {R"({"k":1,"c":2})", R"({"k":2,"c":1})"}, {R"({"k":2,"c":2})"});
  expect_schema(R"({"oneOf": [)" + cats + "," + pet("1", "2") + "]}", {R"({"k":1,"c":1})"},
                {R"({"k":1,"c":2})"});
  expect_schema(R"({"type": "string", "format": "cuid", "pattern": "^c"})", {R"("c1")"},
                {R"("1")"});
}

TEST(Schema, ToolsShareTheRulesOfEqualStrings) {
  ReplyGrammar reply{.must_call = true, .several_calls = false};
  for (int i = 0; i < 20; ++i) {
    reply.tools.push_back({fmt::format("t{}", i), "",
                           R"({"properties": {"u": {"format": "uri", "maxLength": 2083}}})"});
  }
  EXPECT_EQ(outcome(reply,
                    "```json\n"
                    R"({"name": "t19", "arguments": {"u": "a:b"}})"),
            "complete");
}

TEST(Schema, CombinesSchemas) {
  expect_schema(R"({"enum": [1.0, "a", "bb", null, {"k": [true]}], "maxLength": 1})",
                {"1", "1.0", R"("a")", "null", R"({"k": [true]})"}, {R"("bb")", "2", "{}"});
  expect_schema(R"({"type": "integer", "anyOf": [{"maximum": 0}, {"minimum": 9}]})", {"0", "9"},
                {"5", "null"});
  expect_schema(R"({"allOf": [{"properties": {"a": {"type": "integer"}}},
                              {"properties": {"a": {"minimum": 1}, "b": {}}, "required": ["b"]}]})",
                {R"({"a":1,"b":0})"}, {R"({"a":0,"b":0})", R"({"a":1})"});
  expect_schema(
      R"({"$defs": {"a/ b": {"type": "array", "items": {"$ref": "#"}}}, "$ref": "#/$defs/a~1%20b", "maxItems": 2})",
      {"[[],[[]]]"}, {"[[[],[],[]]]", "[1]"});
  expect_schema(
      R"({"type": "object", "required": ["t"], "oneOf": [{"properties": {"t": {"const": 1}}},
                    {"properties": {"t": {"const": 2}, "u": {}}}]})",
      {R"({"t":1})", R"({"t":2,"u":1})"}, {R"({"t":3})"});
}

TEST(Schema, RefusesByNameWhatItDoesNotEnforce) {
  for (const std::string keyword :
       {"not", "if", "contains", "uniqueItems", "dependentSchemas", "unevaluatedProperties"}) {
    expect_refusal(R"({"properties": {"a": {")" + keyword +
                       (keyword == "not" ? R"(": {"const": 1}}}})" : R"(": true}}})"),
                   {"#/properties/a", keyword});
  }
  expect_refusal(R"({"format": "colour"})", {"colour"});
  expect_refusal(R"({"multipleOf": 3.14159})", {"multipleOf"});
  expect_refusal(R"({"oneOf": [{"type": "string"}, {"format": "email"}]})", {"oneOf", "#/oneOf/1"});
  expect_refusal(R"({"minProperties": 2})", {"minProperties"});
  expect_refusal(R"({"const": [1], "maxItems": 0})", {"const"});
  expect_refusal(R"({"$ref": "other.json"})", {"$ref", "other.json"});
  expect_schema(R"({"title": "T", "x-order": 1, "properties": {"not": {"default": {"if": 1}}}})",
                {R"({"not":1})"}, {});
}

TEST(Schema, UndefinedKeywordsAreAnnotationsAndNullIsAbsent) {
  expect_schema(R"({"type": "string", "nullable": true, "maxLength": 1, "optional": true,
                    "enum": null, "pattern": null, "javaType": {"if": 1}})",
                {R"("a")", "null"}, {R"("ab")", "1"});
  expect_schema(R"({"const": null})", {"null"}, {"1"});
}

TEST(Schema, TakesOlderDraftsAndLooseTypes) {
  expect_schema(R"({"type": "integer", "minimum": 1, "exclusiveMinimum": true})", {"2"}, {"1"});
  expect_schema(R"({"properties": {"a": {"type": "STRING, int", "required": true}}})",
                {R"({"a":1})", R"({"a":""})"}, {"{}", R"({"a":null})"});
}

TEST(Schema, WithoutStrictAllThatCanBeIsEnforced) {
  const auto expect_lenient = [](const std::string& schema, const Texts& valid,
                                 const Texts& others) {
    expect_language({.kind = Grammar::Kind::JsonSchema, .text = schema, .strict = false}, valid,
                    others);
    EXPECT_THROW(over_bytes({.answer = Grammar::json_schema(schema)}), Error) << schema;
  };
  expect_lenient(R"({"items": {"$ref": "#/gone"}, "uniqueItems": true, "maxItems": 2})", {"[1,2]"},
                 {"[1,2,3]"});
  expect_lenient(R"({"type": "string", "pattern": "\\bb", "format": "colour", "maxLength": 1})",
                 {R"("b")"}, {R"("bb")"});
  expect_lenient(R"({"pattern": "^a", "maxLength": 1000000})", {R"("a")"}, {R"("b")"});
  expect_lenient(R"({"oneOf": [{"type": "null"}, {"type": "null"}]})", {"null"}, {"1"});
}

TEST(Schema, SaysWhereAndWhyItDoesNotCompile) {
  const auto fault = [](const std::string& text, std::string_view place, std::string_view cause) {
    expect_fault(Grammar::json_schema(text), {place, cause});
  };
  fault("{\n  \"type\" 1}", "line 2, column 10", "expected ':'");
  fault("", "line 1, column 1", "end of input");
  fault(R"({"items": {"type": "text"}})", "#/items", R"(but is "text")");
  fault(R"({"anyOf": [{}, {"minLength": -1}]})", "#/anyOf/1", "minLength must be");
  fault(R"({"properties": {"a": 1}})", "#/properties/a", "a schema must be");
  fault(R"({"items": {"pattern": "a("}})", "#/items, at line 1, column 2", "never closed");
  fault(R"({"$ref": "#/$defs/a"})", "#/$defs/a", "finds nothing");
  fault(R"({"anyOf": [{"$ref": "#"}]})", "#", "loop");
  fault(R"({"type": "integer", "minimum": 2, "maximum": 1})", "", "No value meets");
  fault(R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "", "No value meets");
  fault(R"({"const": 1e999})", "", "too large");
}

TEST(Schema, LimitsLieWellAboveRealSchemas) {
  const auto with_properties = [](int count) {
    std::string schema = R"({"properties": {"last": {})";
    for (int i = 1; i < count; ++i) {
      schema += fmt::format(R"(,"p{}": {{"type": "string", "maxLength": {}}})", i, i);
    }
    return schema + "}}";
  };
  expect_schema(with_properties(kMostMembers), {R"({"p4999": "a"})"}, {});
  expect_fault(Grammar::json_schema(with_properties(kMostMembers + 1)), {"5000 members"});
  expect_fault(Grammar::json_schema(times(10'000, "[")), {"column 129", "nesting"});
  expect_fault(Grammar::json_schema(R"({"pattern": "a", "maxLength": 1000000})"),
               {"100000 states"});
  const std::string either = R"({"anyOf": [{"minimum": 1}, {"minimum": 2}], "type": "null"},)";
  expect_fault(Grammar::json_schema(R"({"allOf": [)" + times(40, either) + "{}]}"), {"the limit"});
}

}  // namespace
}  // namespace godwit::grammar
