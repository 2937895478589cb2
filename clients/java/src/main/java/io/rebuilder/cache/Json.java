package io.rebuilder.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.Strictness;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Strict JSON. Text or a member of the wrong shape gives a {@link JsonParseException} that quotes no value. */
final class Json {
    private static final Gson GSON = new GsonBuilder().setStrictness(Strictness.STRICT).create();

    private Json() { }

    static JsonObject parse(byte[] text) {
        JsonElement parsed;
        try {
            parsed = GSON.fromJson(new String(text, UTF_8), JsonElement.class);
        } catch (JsonParseException e) {
            throw new JsonParseException("the text is not JSON");
        }
        return object(parsed, "the text");
    }

    static JsonObject object(@Nullable JsonElement element, String name) {
        return checked(element, JsonElement::isJsonObject, name + " must be an object").getAsJsonObject();
    }

    static List<JsonElement> array(@Nullable JsonElement element, String name) {
        return checked(element, JsonElement::isJsonArray, name + " must be an array").getAsJsonArray().asList();
    }

    static String string(@Nullable JsonElement element, String name) {
        return checked(element, e -> e.isJsonPrimitive() && e.getAsJsonPrimitive().isString(), name + " must be a string")
                .getAsString();
    }

    static int integer(@Nullable JsonElement element, String name, int least, int most) {
        Predicate<JsonElement> fits = e -> e.isJsonPrimitive() && e.getAsJsonPrimitive().isNumber()
                && e.getAsDouble() >= least && e.getAsDouble() <= most && e.getAsDouble() % 1 == 0;
        String range = least == most ? "" + least : "a whole number from " + least + " to " + most;
        return (int) checked(element, fits, name + " must be " + range).getAsDouble();
    }

    /** The elements of a member that may be missing. */
    static List<JsonElement> optionalArray(JsonObject object, String name) {
        return has(object, name) ? array(object.get(name), name) : List.of();
    }

    static boolean has(JsonObject object, String name) {
        return object.has(name) && !object.get(name).isJsonNull();
    }

    private static JsonElement checked(@Nullable JsonElement element, Predicate<JsonElement> fits, String otherwise) {
        if (element == null || !fits.test(element)) {
            throw new JsonParseException(otherwise);
        }
        return element;
    }
}
