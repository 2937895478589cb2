package io.rebuilder.cache;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** A {@link LoaderEndpoint} as a servlet. In Spring Boot, mount it with a {@code ServletRegistrationBean}. */
public final class LoaderServlet extends HttpServlet {
    private static final long serialVersionUID = 1;

    private final transient LoaderEndpoint endpoint;

    /** Makes the servlet. */
    public LoaderServlet(LoaderEndpoint endpoint) {
        this.endpoint = endpoint;
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException {
        LoaderEndpoint.Reply reply =
                endpoint.handle(request.getMethod(), request.getHeader("Authorization"), request.getInputStream());
        response.setStatus(reply.status());
        if (reply.status() == HttpServletResponse.SC_METHOD_NOT_ALLOWED) {
            response.setHeader("Allow", "POST");
        } else if (reply.status() == HttpServletResponse.SC_UNAUTHORIZED) {
            response.setHeader("WWW-Authenticate", "Bearer");
        }
        response.setContentType("application/json");
        response.getOutputStream().write(Bytes.of(reply.json()));
    }
}
